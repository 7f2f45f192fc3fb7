"""The form's edits of a job file."""

import json

import pytest

from pai_formats.jobs import parse_job
from pai_formats.problems import PaiError
from pai_platform.portal.failures import PageError
from pai_platform.portal.job_form import JobForm
from tests.support.stored_jobs import v1_job

FILE = """\
# Why this job exists.
protocolVersion: 2
name: train
type: job
parameters: {version: 3.10, code: 0123}

prerequisites:
  - name: torch  # Pinned.
    type: dockerimage
    uri: pytorch/pytorch

taskRoles:
  # The workers.
  worker:
    dockerImage: torch
    resourcePerInstance:
      cpu: 1
      memoryMB: 512  # Measured.
      gpu: 0
      ports: {board: 1}
    commands:
      - echo <% $parameters.version %>
deployments:
  - name: site
    taskRoles:
      worker: {preCommands: [date]}
"""


def changed(text, *changes):
    for field, typed in changes:
        form = JobForm(text)
        form.change(field, typed)
        text = form.text
    return text


def test_a_field_changes_its_own_line_and_no_other():
    changes = {"name": "other", "role-0-cpus": " 4", "role-0-image": "mine", "role-0-name": "boss"}
    expected = FILE.replace("train", "other").replace("cpu: 1", "cpu: 4")
    expected = expected.replace("pytorch/pytorch", "mine").replace("worker:", "boss:")
    assert changed(FILE, *changes.items()) == expected


def test_an_optional_field_that_is_emptied_leaves_no_trace():
    filled = {"pool": "a100", "priority": "10", "variables": "A=1", "data_sets": "ada/set"}
    assert changed(FILE, *filled.items(), *((field, "") for field in filled)) == FILE


@pytest.mark.parametrize("text", [FILE, json.dumps(v1_job())], ids=["v2", "v1"])
def test_every_field_reaches_the_job_and_reads_back(text):
    script = "python - <<'END'\nif True:\n    print('a: b # c')\n\nEND"
    job_fields = {
        "name": "0123",
        "virtual_cluster": "vision",
        "pool": "no",
        "priority": "7",
        "retries": "2",
        "time_limit": "90m",
        "variables": "RATE=1.10\nTEXT=a=b: #c\N{RETURN SYMBOL}d",
        "data_sets": "ada/one\nbob/two",
    }
    role = {"name": "ps", "tasks": "3", "gpus": "2", "cpus": "4", "memory": "999"}
    role_fields = {f"role-1-{name}": value for name, value in (role | {"commands": script}).items()}
    text = changed(text, ("add-role", ""), *job_fields.items(), *role_fields.items())

    job, form = parse_job(text, "").job, JobForm(text)
    assert (job.name, job.virtual_cluster, job.pool, job.priority) == ("0123", "vision", "no", 7)
    assert (job.retries, job.time_limit_seconds) == (2, 5400)
    assert job.environment == {"RATE": "1.10", "TEXT": "a=b: #c\nd"}
    assert job.local_copies == ("ada/one", "bob/two")
    first, second = job.roles
    assert (first.tasks, second.tasks, second.resources.gpus, second.name) == (1, 3, 2, "ps")
    assert script in second.script
    assert form.job.items() >= job_fields.items()
    assert form.role(1).items() >= (role | {"commands": script}).items()
    assert [r.name for r in parse_job(changed(text, ("role-0-remove", "")), "").job.roles] == ["ps"]


def test_a_role_that_shared_its_image_gets_its_own():
    text = changed(FILE, ("add-role", ""), ("role-1-image", "m"), ("role-1-image", "mine"))
    assert [role.image for role in parse_job(text, "").job.roles] == ["pytorch/pytorch", "mine"]
    assert (text.count("dockerimage"), "# Pinned." in text) == (2, True)
    with pytest.raises(PageError, match="Another role is called worker"):
        changed(text, ("role-1-name", "worker"))


def test_an_anchor_does_not_carry_a_change_to_another_role():
    text = FILE.replace("  worker:\n", "  worker: &same\n", 1)
    text = text.replace("deployments:", "  twin: *same\ndeployments:")
    for index, expected in ((0, [8, 1]), (1, [1, 8])):
        roles = parse_job(changed(text, (f"role-{index}-cpus", "8")), "").job.roles
        assert [role.resources.cpus for role in roles] == expected


def test_what_is_no_number_is_a_fault_at_its_line():
    with pytest.raises(PaiError, match=f"file:{FILE.splitlines().index('      cpu: 1') + 1}"):
        parse_job(changed(FILE, ("role-0-cpus", "many")), "file")


@pytest.mark.parametrize("roles", ["text", "[1]", "{a: 1}", "{a: {commands: {b: c}}}", "~"])
def test_a_half_written_file_does_no_harm(roles):
    form = JobForm(f"protocolVersion: 2\nextras: 3\nprerequisites: x\ntaskRoles: {roles}\n")
    for field in ("add-role", "pool", "role-0-image", "role-0-commands", "role-7-name", "absent"):
        form.change(field, "x")
    assert JobForm(form.text).job["pool"] == "x"


def test_a_change_to_a_public_sample_leaves_the_rest_of_its_job_alone(samples):
    jobs = {}
    for path in sorted((samples / "openpai").rglob("*")):
        if path.suffix in (".yaml", ".json"):
            try:
                jobs[path] = parse_job(path.read_text(), "").job
            except PaiError:
                continue
    assert len(jobs) > 20
    for path, job in jobs.items():
        text = changed(path.read_text(), ("name", "other"), ("pool", "a100"))
        expected = job.model_copy(update={"name": "other", "pool": "a100"})
        assert parse_job(text, "").job == expected, path
