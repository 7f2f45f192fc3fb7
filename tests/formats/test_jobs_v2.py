import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pai_formats.jobs import RegistryLogin
from pai_formats.problems import PaiError
from tests.formats.job_files import V2, faults, parse, run, v2, warnings

PLUGINS = "extras:\n  com.microsoft.pai.runtimeplugin:\n"


def private(auth, uri="registry.example:5000/team/python"):
    return V2.replace("uri: python", f"uri: '{uri}', auth: {auth}")


def test_commands_are_lines_of_one_script():
    commands = ["A=1", "echo $A \\", "two", "'# a comment'", "# a YAML comment", "echo 007"]
    assert run(v2(command="\n      - ".join(commands))).stdout == "1 two\n007\n"


@pytest.mark.parametrize("failing", ["false", "false | cat", "echo $UNSET"])
def test_the_first_failure_ends_the_script(failing):
    ran = run(v2("      - echo later\n", command=failing))
    assert (ran.returncode, ran.stdout) == (1, "")


@pytest.mark.parametrize(
    ("typed", "filled"),
    [
        ("True", "true"),
        ("no", "no"),
        ("0123", "0123"),
        ("3.10", "3.10"),
        ("1e-4", "0.0001"),
        ("1e5", "100000"),
        ("1e-8", "1e-8"),
        ("'1e5'", "1e5"),
        ("[1, a]", "1,a"),
        (r"'\1 \g<0>'", r"\1 \g<0>"),
    ],
)
def test_how_parameters_are_spelt(typed, filled):
    text = v2(f"parameters: {{a: {{b: [{typed}]}}}}", command="echo '<%$parameters.a.b[0] %>'")
    assert run(text).stdout == f"{filled}\n"


def test_a_role_refers_to_its_own_data_script_and_output():
    prerequisites = (
        "  - {name: other, type: data, uri: [x]}\n"
        "  - {name: set, type: data, uri: [a, b]}\n"
        "  - {name: set, type: script, uri: c, version: 1.10}\n"
    )
    command = "echo <% $data.uri[1] %> <% $script.uri %> <% $script.version %>"
    text = v2("    data: set\n    script: set\n", command=command, prerequisites=prerequisites)
    assert run(text).stdout == "b c 1.10\n"


@pytest.mark.parametrize(
    ("reference", "fault"),
    [
        ("$parameters.epoch", "Did you mean `epochs`?"),
        ("$parameter.epochs", "Did you mean `parameters`?"),
        ("$parameters", "is a mapping"),
        ("$parameters.empty", "has no value"),
        ("$data.uri[0]", "which the role lacks"),
        ("$secrets.key", "which the file lacks"),
    ],
)
def test_a_reference_to_nothing_is_a_fault_unless_in_a_comment(reference, fault):
    more = "parameters: {epochs: 1, empty: }"
    (found,) = faults(v2(more, command=f"echo <% {reference} %>"))
    assert found.startswith("job:12: ")
    assert fault in found
    assert fault in warnings(v2(more, command=f"'true # <% {reference} %>'"))[0]


def test_deployments_and_plugins_run_around_the_commands():
    script = "  - {name: %s, type: script, plugin: com.microsoft.pai.runtimeplugin.cmd, %s}\n"
    callback = "{event: %s, commands: [echo %s]}"
    both = f"{callback % ('taskStarts', 'a')}, {callback % ('taskSucceeds', 'z')}"
    prerequisites = script % ("a", f"require: [b], callbacks: [{both}]")
    prerequisites += script % ("b", f"require: [a], callbacks: [{callback % ('taskStarts', 'b')}]")
    more = (
        "    prerequisites: [b]\n"
        "deployments:\n"
        "  - {name: off, taskRoles: {worker: {preCommands: [echo never]}}}\n"
        "  - name: on\n"
        "    taskRoles: {worker: {preCommands: [echo pre], postCommands: [echo post]}}\n"
        "defaults: {deployment: on}\n"
        f"{PLUGINS}"
        "    - {plugin: cmd, parameters: {preCommands: [echo plugin, exit]}}\n"
        "    - {plugin: cmd, parameters: {preCommands: [exit 1]}, failurePolicy: ignore}\n"
    )
    ran = run(v2(more, prerequisites=prerequisites))
    assert ran.stdout.split() == ["a", "b", "plugin", "pre", "main", "post", "z"]


def test_secrets_reach_the_task_and_nothing_else():
    more = (
        "parameters: {via: <% $secrets.deep.key %>, version: 1.10, word: '1e3'}\n"
        "secrets:\n  # was hunter1\n  deep: {key: hunter2}\n  pin: 0042\n  unused: hunter3\n"
    )
    text = v2(more, command="echo <% $parameters.via %> <%$secrets.pin%>")
    assert run(text).stdout == "hunter2 0042\n"
    parsed = parse(text)
    assert "hunter" not in repr(parsed) + parsed.job.model_dump_json()
    assert "hunter3" not in parsed.secrets.model_dump_json()
    assert yaml.safe_load(parsed.hidden_text)["secrets"] == "******"
    assert "version: 1.10\n  word: '1e3'" in parsed.hidden_text
    assert "hidden when the file was read back" in faults(parsed.hidden_text)[0]


def test_a_file_with_no_secret_reads_back_as_written():
    text = f"# Mine.\n{V2}"
    assert parse(text).hidden_text == text


def test_a_fault_never_shows_a_secret():
    for text in (v2("secrets: hunter2"), private("hunter2"), private("{password: [hunter2]}")):
        assert "hunter2" not in " ".join(faults(text))


def test_a_registry_login():
    auth = (
        "{username: me, password: <% $secrets.p %>, registryuri: 'https://registry.example:5000/'}"
    )
    parsed = parse(private(auth) + "secrets: {p: hunter2}")
    login = RegistryLogin(registry="registry.example:5000", username="me", password="hunter2")
    assert (parsed.secrets.registry_logins, parsed.warnings) == ((login,), ())


def test_a_password_written_in_place_is_hidden_too():
    parsed = parse(private("{username: me, password: hunter2}", uri="team/python"))
    assert parsed.secrets.registry_logins[0].registry == "index.docker.io"
    assert "hunter2" not in repr(parsed)
    assert "written in place" in parsed.warnings[0].cause


def test_a_login_is_never_sent_to_another_registry():
    parsed = parse(private("{username: a, password: b, registryuri: other.example}", "team/python"))
    assert parsed.secrets.registry_logins == ()
    assert "names another registry" in str(parsed.warnings)


@pytest.mark.parametrize(
    ("completion", "expected"),
    [
        ("", (1, 2)),
        ("{minFailedInstances: null, minSucceededInstances: null}", (1, 2)),
        ("{minFailedInstances: 0, minSucceededInstances: 1}", (1, 1)),
        ("{minFailedInstances: -1, minSucceededInstances: -1}", (None, None)),
    ],
)
def test_completion(completion, expected):
    role = parse(v2(f"    completion: {completion}")).job.roles[0]
    assert (role.min_failed, role.min_succeeded) == expected


def test_extras_arrive():
    job = parse(
        v2(
            "    taskRetryCount: 2\n"
            "    extraContainerOptions: {shmMB: 256, infiniband: true}\n"
            "jobRetryCount: 3\n"
            "defaults: {virtualCluster: vision}\n"
            "extras:\n"
            "  gangAllocation: false\n"
            "  hivedScheduler: {jobPriorityClass: oppo, taskRoles: {worker: {skuType: K80}}}\n"
            "  paictl: {pool: fast, timeLimit: 1d 2h, hostNetwork: true, env: {V: 1.10}}\n"
        )
    ).job
    role = job.roles[0]
    assert (role.task_retries, role.rdma, role.gpu_type) == (2, True, "K80")
    assert role.resources.shared_memory_mib == 256
    assert (job.gang, job.priority, job.retries, job.virtual_cluster) == (False, 90, 3, "vision")
    assert (job.pool, job.time_limit_seconds, job.host_network) == ("fast", 93_600, True)
    assert job.environment == {"V": "1.10"}


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ("    taskRetryCount: 1", "`taskRetryCount` has no effect"),
        ("    completion: {minSucceededInstance: 1}", "Did you mean `minSucceededInstances`?"),
        ("    completion: {minFailedInstances: 3}", "can never reach"),
        ("    extraContainerOptions: {shmMB: 513}", "`shmMB` is cut to 512"),
        ("deployments: [{name: a}]", "No deployment applies"),
        ("defaults: {virtualcluster: a}", "Did you mean `virtualCluster`?"),
        ("extras: {gangAlocation: false}", "Did you mean `gangAllocation`?"),
        ("extras: {storages: [{name: nfs, share: true}]}", "storages.0.share` has no effect"),
        ("extras: {hivedScheduler: {taskRoles: {worker: {pinnedCellId: a}}}}", "`pinnedCellId`"),
        ("extras: {hivedScheduler: {taskRoles: {workers: {}}}}", "Did you mean `worker`?"),
        (PLUGINS + "    - plugin: ssh", "plugin `ssh` is not supported"),
        (PLUGINS + "    - {plugin: cmd, parameters: {preCommand: [a]}}", "mean `preCommands`?"),
    ],
)
def test_what_has_no_effect_is_named(more, named):
    (warning,) = warnings(v2(more))
    assert named in warning


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("protocolVersion: 2", "protocolVersion: 3", "job:1: "),
        ("name: train", "name: " + "a" * 256, "job:2: `name`: this has 256 characters"),
        ("uri: python", "uri: 'https://a/B'", "job:5: The `uri` of `image`"),
        ("  worker:", "  my-worker:", "job:7: "),
        ("dockerImage: image", "dockerImage: imag", "job:9: No prerequisite of type"),
        ("memoryMB: 512", "memoryMB: 8", "job:10: "),
        ("cpu: 1", "cpu: 0.5", "should be a whole number"),
        ("echo main", "echo a: b", "job:12: `taskRoles.worker.commands[0]` should be text"),
        ("echo main", "''", "there is no command"),
        ("echo main", "a\ndefaults: {deployment: b}", "job:13: No deployment is named `b`"),
        ("echo main", "a\nextras: {paictl: {timeLimit: 30}}", "not a time with a unit"),
    ],
)
def test_faults(old, new, fault):
    (found,) = faults(V2.replace(old, new))
    assert fault in found


@pytest.mark.parametrize(
    "typed", ["<% parameters.a %>", "<%= $parameters.a %>", "<% $parameters.a", "<% $secrets.a % >"]
)
def test_a_mistyped_reference_is_pointed_out(typed):
    [warning] = warnings(v2("parameters: {a: 1}\n", command=f"echo <% $parameters.a %> {typed}"))
    assert "job:12: What starts with `<%" in warning
    assert not warnings(v2(command="echo '<%= title %>'"))


REFERENCE_PIECES = (
    *("<%", "%>", " ", "#", "\n", "$data", ".a", ".0", "[0]", "[", ".²"),
    *("<% $parameters", "<% $secrets", "<% $parameters.a %>", "<% $secrets.a %>"),
)


@given(st.lists(st.sampled_from(REFERENCE_PIECES), max_size=8))
def test_no_tangle_of_references_crashes_or_shows_a_secret(pieces):
    values = "parameters: {a: ['<% $secrets', '.a %>']}\nsecrets: {a: [hush]}\n"
    try:
        parsed = parse(v2(values, command=json.dumps("".join(pieces))))
        shown = parsed.job.roles[0].script + parsed.hidden_text + str(parsed.warnings)
    except PaiError as error:
        shown = str(error.problems)
    assert "hush" not in shown
