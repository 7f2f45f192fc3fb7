"""What holds for both formats: real files, limits, odd input and the stored form."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pai_formats.documents import parse_yaml, read_text
from pai_formats.jobs import Job, amend_job
from pai_formats.jobs.json_text import parse_json
from pai_formats.jobs.rewriting import to_yaml
from pai_formats.problems import PaiError
from tests.formats.job_files import V2, faults, parse, v1, v2

EXAMPLES = Path(__file__).parents[2] / "examples"
WORDS = st.sampled_from(["", "no", "1e3", "~", "<<", "cmd", "image", "<% $secrets.a %>", "a\n b "])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | WORDS | st.text(max_size=9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=5,
)
FULL_V2 = v2(
    "    data: d\n    prerequisites: [d]\n    completion: {minFailedInstances: 1}\n"
    "parameters: {a: 1}\nsecrets: {a: 1}\ndefaults: {deployment: d}\n"
    "deployments: [{name: d, taskRoles: {worker: {preCommands: [a]}}}]\n"
    "extras: {paictl: {timeLimit: 1h}, com.microsoft.pai.runtimeplugin: [{plugin: cmd}]}\n",
    command="a <% $parameters.a %> <% $secrets.a %> <% $data.uri[0] %>",
    prerequisites="  - {name: d, type: data, uri: [a], auth: {password: a}}\n",
)


def places(data):
    for key in data if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from places(data[key])


def test_openpais_samples(samples):
    files = sorted(samples.glob("openpai/jobs-v[12]/*"))
    refused = {}
    for file in files:
        try:
            job = parse(read_text(file)).job
        except PaiError as error:
            refused[file.name] = str(error)
            continue
        assert job.origin == file.parent.name.replace("jobs", "openpai")
        assert not any("<%" in role.script for role in job.roles)
        assert parse(amend_job(read_text(file), "job", None, None)).job == job
    assert len(files) > 30
    assert list(refused) == ["runtime-git_repo_test_job.yaml"]
    assert "No prerequisite of type `dockerimage`" in refused["runtime-git_repo_test_job.yaml"]


@pytest.mark.parametrize("name", ["hello.yaml", "hello-v1.json"])
def test_our_examples_are_clean_however_they_are_saved(name):
    text = read_text(EXAMPLES / name)
    assert parse(text).warnings == ()
    assert parse("\ufeff" + text.replace("\n", "\r\n")) == parse(text)


def test_keys_tell_the_format_whatever_the_syntax():
    as_json = parse("// A comment.\n" + json.dumps(yaml.safe_load(V2), indent="\t"))
    assert as_json.job == parse(V2).job
    assert yaml.safe_load(as_json.hidden_text) == yaml.safe_load(V2)
    assert parse(yaml.dump(json.loads(v1()), default_flow_style=True)).job == parse(v1()).job


def test_a_stored_job_of_the_first_version_opens():
    role = {"name": "a", "image": "b", "script": "c", "resources": {"cpus": 1, "memory_mib": 100}}
    stored = {"format_version": 1, "origin": "openpai-v2", "name": "d", "roles": [role]}
    assert Job.model_validate(stored).task_count == 1
    job = parse(FULL_V2).job
    assert Job.model_validate_json(job.model_dump_json()) == job


def many_roles(count, role):
    return v2("".join(f"  r{n}: *role\n" for n in range(count))).replace("  worker:", role)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "The file is empty"),
        ("words", "not a job file"),
        ("machines: [a]", "not an OpenPAI job file"),
        (V2 + "#" + "é" * 500_000, "limit of 1 MB"),
        (V2.replace("instances: 2", "instances: 10001"), "10000"),
        (many_roles(5000, "  worker: &role"), "10,002 tasks"),
        (v1(taskRoles=[{"name": n, "command": "a", "taskNumber": 6000} for n in "ab"]), "12,000"),
        ('{"a":' * 100_000, "nested more than"),
        (v2("parameters: {a: " + "[" * 30 + "]" * 30 + "}"), "nested more than 20"),
        (v2(f"parameters: {{a: {'x' * 9999}}}", command="<%$parameters.a%>" * 9999), "over 1 MB"),
        (v2(f"secrets: {{a: {'x' * 9999}}}", command="<%$secrets.a%>" * 9999), "over 1 MB"),
        (v2(command="a\0b"), "job:12: This line has a NUL"),
        (v2(command='"a\\0b"'), "job:12: An escape here gives a NUL"),
        (v1({"command": "\0"}), "job:7: An escape here gives a NUL"),
        (v1({"command": "\ud800"}), "broken character"),
        (v1(extras={"a": 1.5}).replace("1.5", "1e999"), "infinite"),
    ],
    ids=lambda value: "file" if len(value) > 40 else value,
)
def test_limits(text, fault):
    assert fault in faults(text)[-1]


@settings(max_examples=300)
@given(st.sampled_from([FULL_V2, v1({"portList": [{"label": "a"}]}, jobEnvs={"A": 1})]), st.data())
def test_any_value_anywhere_gives_a_job_or_a_fault(text, data):
    file = yaml.safe_load(text)
    parent, key = data.draw(st.sampled_from(list(places(file))))
    parent[key] = data.draw(VALUES)
    with suppress(PaiError):
        job = parse(json.dumps(file)).job
        assert Job.model_validate_json(job.model_dump_json()) == job


@given(st.dictionaries(WORDS, VALUES, min_size=1))
def test_rewriting_changes_no_value(value):
    assert parse_yaml(to_yaml(parse_json(json.dumps(value), "job").root), "job").data == value
