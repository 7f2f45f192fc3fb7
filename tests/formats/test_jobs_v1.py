import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pai_formats.jobs import Port, Resources
from pai_formats.jobs.json_text import parse_json
from tests.formats.job_files import faults, parse, run, v1, warnings

JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


@given(JSON_VALUES, st.sampled_from([None, 2, "\t"]), st.booleans())
def test_the_reader_agrees_with_pythons(value, indent, ensure_ascii):
    text = json.dumps(value, indent=indent, ensure_ascii=ensure_ascii)
    assert parse_json(text, "job").data == value


@given(JSON_VALUES, st.lists(st.sampled_from(['"', "/", "*", "\\", "//", "/*", "}", ","])))
def test_a_comment_between_any_two_tokens_changes_nothing(value, pieces):
    said = "".join(pieces)
    gap = f"/*{said.replace('*/', '* /')}*/ //{said}\n"
    text = json.dumps(value, indent=gap, separators=(f"{gap},{gap}", f"{gap}:{gap}"))
    assert parse_json(gap + text + gap, "job").data == value


def test_a_pasted_code_fence_leaves_it_json():
    assert parse(f"```json\n// Mine.\n{v1()}\n```\n").job == parse(v1()).job


def test_comments_and_trailing_commas_go_and_strings_stay():
    parsed = parse(
        '// "first"\n{"jobName": "a", /* {\n */ "image": "b", "taskRoles": [\n'
        '{"name": "c", "command": "get https://d/*e*/ // f", "taskNumber": "2",},]} // last'
    )
    role = parsed.job.roles[0]
    assert (role.script, role.tasks) == ("get https://d/*e*/ // f", 2)
    assert json.loads(parsed.hidden_text)["taskRoles"][0]["taskNumber"] == "2"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('{"jobName": "a"\n"image": "b"}', "job:2: JSON needs a comma"),
        ('{"jobName": "a",\n"jobName": "b"}', "job:2: The key `jobName` is already set on line 1"),
        ('{"jobName":\n"a\nb"}', "job:2: A quote is not closed"),
        ('{"jobName": "C:\\data"}', "job:1: A backslash"),
        ('{"jobName": \u201ca\u201d}', "curly quotes"),
        ('{"jobName": "a",\n"x": [1\n\n', "job:2: The JSON ends too early"),
        ('{"jobName": "a"}\n}', "job:2: Text follows the end"),
        ('{"jobName": NaN}', "JSON needs a value"),
    ],
)
def test_broken_json_is_explained_at_its_line(text, fault):
    assert fault in faults(text)[0]


def test_defaults():
    job = parse(v1(virtualCluster="", gpuType=None)).job
    role = job.roles[0]
    assert (job.origin, job.virtual_cluster, job.retries) == ("openpai-v1", "default", 0)
    assert (role.tasks, role.min_failed, role.min_succeeded) == (1, 1, None)
    assert role.resources == Resources(cpus=1, memory_mib=100)
    assert role.ports == (Port(label="http"), Port(label="ssh"))


def test_every_field_arrives():
    role = {
        "taskNumber": 3,
        "gpuNumber": 2,
        "memoryMB": 900,
        "shmMB": 800,
        "minFailedTaskCount": None,
        "minSucceededTaskCount": 2,
        "portList": [{"label": "http", "beginAt": 8080, "portNumber": 2}, {"label": "any"}],
    }
    text = v1(role, gpuType="K80", jobEnvs={"V": 1.5, "paiAzRDMA": True}, dataDir="/$PAI_JOB_NAME")
    job = parse(text.replace("1.5", "1.50")).job
    (got,) = job.roles
    assert (got.min_failed, got.min_succeeded, got.gpu_type, got.rdma) == (None, 2, "K80", True)
    assert got.resources == Resources(cpus=1, memory_mib=900, gpus=2, shared_memory_mib=800)
    assert got.ports[:2] == (Port(label="http", count=2, first=8080), Port(label="any"))
    assert (job.environment["V"], job.data_dir, job.gpu_count) == ("1.50", "/$PAI_JOB_NAME", 6)


@pytest.mark.parametrize(
    ("count", "expected"), [(3, (3, False)), (-1, (None, False)), (-2, (None, True))]
)
def test_retries(count, expected):
    job = parse(v1(retryCount=count)).job
    assert (job.retries, job.restart_on_success) == expected


def test_a_command_reaches_the_shell_unchanged_and_goes_on_after_an_error():
    command = "false\ncat <<'END'\n  \"it's\" $HOME \\n <% $parameters.x %>\nEND"
    assert run(v1({"command": command})).stdout == '  "it\'s" $HOME \\n <% $parameters.x %>\n'


def test_all_faults_come_at_once_each_at_its_line():
    text = v1({"gpuNumbr": 1, "cpuNumber": True, "memoryMB": "8G"}, image="My Image")
    found = faults(text)
    assert [fault.split(":")[1] for fault in found] == ["3", "8", "9", "10"]
    assert "Did you mean `gpuNumber`?" in found[1]


@pytest.mark.parametrize(
    ("role", "fault"),
    [
        ({"shmMB": 101}, "more than the 100 of `memoryMB`"),
        ({"minSucceededTaskCount": 2}, "`taskNumber` is only 1"),
        ({"command": " "}, "`command` is empty"),
        ({"name": "a-b"}, "'a-b' is not allowed"),
        ({"portList": [{"label": "a"}, {"label": "a"}]}, "A second port is named `a`"),
        ({"portList": [{"label": "a", "beginAt": 65535, "portNumber": 2}]}, "run past 65535"),
        ({"portList": [{"label": n, "beginAt": 80} for n in "ab"]}, "both take port 80"),
        ({"portList": [{"label": n, "portNumber": 50} for n in "ab"]}, "102 ports"),
    ],
)
def test_impossible_roles(role, fault):
    assert fault in faults(v1(role))[0]


def test_role_names_are_unique():
    assert "A second role" in faults(v1(taskRoles=[{"name": "a", "command": "b"}] * 2))[0]


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ({"authFile": "hdfs://a"}, "authFile"),
        ({"killAllOnCompletedTaskNumber": 1}, "killAllOnCompletedTaskNumber"),
        ({"jobEnvs": {"isDebug": True}}, "isDebug"),
        ({"gpuType": "K80"}, "gpuType"),
        ({"extras": {"other": 1}}, "extras.other"),
    ],
)
def test_what_has_no_effect_is_named(more, named):
    (warning,) = warnings(v1(**more))
    assert f"`{named}`" in warning


def test_a_variable_that_tasks_will_not_get_is_named():
    parsed = parse(v1(jobEnvs={"PAI_MINE": "1", "MINE": "2"}))
    assert parsed.job.environment == {"MINE": "2"}
    assert "`PAI_MINE` is ignored" in parsed.warnings[0].cause


def test_a_file_cannot_choose_which_gpus_it_sees():
    parsed = parse(v1(jobEnvs={"NVIDIA_VISIBLE_DEVICES": "all"}))
    assert parsed.job.environment == {}
    assert "NVIDIA_VISIBLE_DEVICES" in parsed.warnings[0].cause
