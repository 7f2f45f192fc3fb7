import json
import subprocess

import pytest

from pai_formats.jobs import parse_job
from pai_platform.jobs import variables
from pai_platform.jobs.manifests import exports
from pai_platform.jobs.ports import PORTS, choose_ports
from pai_platform.jobs.tasks import RENDEZVOUS, tasks_of
from tests.support.job_texts import job_text, role
from tests.support.stored_jobs import v1_job


def environments(text, ranks=None):
    job = parse_job(text, "job").job
    peers = [
        variables.Peer(
            task, f"192.0.2.{task.rank % 256}", choose_ports(task.role, task.rank, set())
        )
        for task in tasks_of(job)
    ]
    shared = variables.peer_variables(job, peers)
    return [
        variables.own_variables(job, "ada", me, "job-key-0-0-0")
        | shared
        | variables.framework_variables(me, peers)
        for me in peers[:ranks]
    ]


def v1(*roles, **more):
    job = v1_job(**more)
    job["taskRoles"] = [job["taskRoles"][0] | changes for changes in roles or [{}]]
    return json.dumps(job)


def picked(environment, expected):
    return {name: environment.get(name) for name in expected}


def test_a_task_knows_itself_and_its_peers_as_in_openpai():
    roles = {"ps": role(ports={"grpc": 2}), "worker": role(instances=2, gpus=2, cpus=3)}
    ps, _, last = environments(job_text(roles))
    expected = {
        "PAI_JOB_NAME": "ada~train",
        "PAI_USER_NAME": "ada",
        "PAI_VIRTUAL_CLUSTER": "default",
        "PAI_JOB_TASK_COUNT": "3",
        "PAI_TASK_ROLE_COUNT": "2",
        "PAI_TASK_ROLE_LIST": "ps,worker",
        "PAI_TASK_ROLE_INSTANCES": "ps:0,worker:0,worker:1",
        "PAI_CURRENT_TASK_ROLE_NAME": "worker",
        "PAI_CURRENT_TASK_ROLE_CURRENT_TASK_INDEX": "1",
        "PAI_TASK_ROLE_TASK_COUNT_worker": "2",
        "PAI_RESOURCE_worker": "2,3,128,0",
        "PAI_MIN_SUCCEEDED_TASK_COUNT_worker": "2",
        "PAI_CONTAINER_HOST_IP": "192.0.2.2",
        "PAI_HOST_IP_ps_0": "192.0.2.0",
        "PAI_TASK_ROLE_ps_HOST_LIST": f"192.0.2.0:{ps['PAI_CONTAINER_HOST_PORT']}",
        "PAI_PORT_LIST_ps_0_grpc": ps["PAI_CONTAINER_HOST_grpc_PORT_LIST"],
        "PAI_ps_0_ssh_PORT": ps["PAI_CONTAINER_SSH_PORT"],
    }
    assert picked(last, expected) == expected
    assert f"grpc:{last['PAI_PORT_LIST_ps_0_grpc']};" in ps["PAI_CONTAINER_HOST_PORT_LIST"]
    assert last["PAI_PORT_LIST_ps_0_grpc"].count(",") == 1


def test_v1_paths_have_their_user_and_job_filled_in():
    paths = {"codeDir": "$PAI_DEFAULT_FS_URI/$PAI_USER_NAME/${PAI_JOB_NAME}", "dataDir": "/$HOME"}
    (task,) = environments(v1(**paths))
    assert (task["PAI_CODE_DIR"], task["PAI_DATA_DIR"]) == ("/ada/train", "/$HOME")
    assert task["PAI_CURRENT_TASK_ROLE_MIN_SUCCEEDED_TASK_COUNT"] == ""


def test_chosen_ports_differ_between_tasks_and_avoid_fixed_ones():
    ports = [
        {"label": "any", "beginAt": 0, "portNumber": 2},
        {"label": "fixed", "beginAt": PORTS[0], "portNumber": 2},
    ]
    tasks = environments(v1({"taskNumber": 2, "portList": ports}))
    assert {task["PAI_CONTAINER_HOST_fixed_PORT_LIST"] for task in tasks} == {"15000,15001"}
    chosen = [
        port
        for task in tasks
        for label in ("any", "http", "ssh")
        for port in task[f"PAI_CONTAINER_HOST_{label}_PORT_LIST"].split(",")
    ]
    assert len({*chosen, tasks[0]["MASTER_PORT"], "15000", "15001"}) == 11


def test_a_role_with_a_dot_in_its_name_gets_names_that_a_shell_can_read():
    (task,) = environments(v1({"name": "a.b~c"}))
    assert task["PAI_HOST_IP_a_b_c_0"] == "192.0.2.0"
    assert task["PAI_CURRENT_TASK_ROLE_NAME"] == "a.b~c"


def test_one_process_a_task_needs_no_launcher():
    tasks = environments(job_text(role(instances=3, gpus=1)))
    assert [task["RANK"] for task in tasks] == ["0", "1", "2"]
    for task in tasks:
        expected = {"WORLD_SIZE": "3", "LOCAL_RANK": "0", "MASTER_ADDR": "192.0.2.0"}
        assert picked(task, expected) == expected
        assert task["MASTER_PORT"] == tasks[0]["MASTER_PORT"]


def test_torchrun_is_told_to_start_a_process_for_each_gpu():
    worker, master = environments(job_text({"worker": role(gpus=8), "Master": role(gpus=4)}))
    both = {"PET_NNODES": "2", "PET_MASTER_ADDR": "192.0.2.1", "LOCAL_RANK": None}
    for task, own in ((master, ("0", "4")), (worker, ("1", "8"))):
        expected = both | dict(zip(("PET_NODE_RANK", "PET_NPROC_PER_NODE"), own, strict=True))
        assert picked(task, expected) == expected


@pytest.mark.parametrize(
    ("names", "kinds"),
    [
        (["taskrole"], ["worker"]),
        (["PS", "Worker", "master"], ["ps", "worker", "chief"]),
        (["chief", "master"], ["chief", "master"]),
        (["Worker", "worker"], ["Worker", "worker"]),
    ],
)
def test_tf_config_has_names_that_tensorflow_knows(names, kinds):
    tasks = environments(job_text({name: role(instances=2) for name in names}))
    configs = [json.loads(task["TF_CONFIG"]) for task in tasks]
    assert [config["task"] for config in configs] == [
        {"type": kind, "index": index} for kind in kinds for index in (0, 1)
    ]
    for task, config in zip(tasks, configs, strict=True):
        assert config["cluster"] == configs[0]["cluster"]
        own = config["cluster"][config["task"]["type"]][config["task"]["index"]]
        assert own.startswith(f"{task['PAI_CONTAINER_HOST_IP']}:")


def test_the_largest_job_can_still_start_a_program():
    (task,) = environments(job_text(role(instances=10_000)), ranks=1)
    script = f"{exports(task)}exec printenv WORLD_SIZE"
    assert subprocess.check_output(["sh"], input=script, text=True) == "10000\n"


def test_ports_in_use_are_passed_over():
    (worker,) = parse_job(job_text(), "job").job.roles
    chosen = choose_ports(worker, 0, {15000, 15002})
    assert chosen == {RENDEZVOUS: [15001], "http": [15003], "ssh": [15004]}
