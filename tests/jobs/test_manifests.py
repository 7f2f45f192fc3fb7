import json
import re
from base64 import b64decode

import pytest

from pai_formats.jobs import parse_job
from pai_platform.jobs import manifests
from pai_platform.jobs.ports import choose_ports
from pai_platform.jobs.tasks import tasks_of
from pai_platform.settings import Settings
from tests.support.job_texts import job_text, role


def objects(roles=None, user="ada", **more):
    parsed = parse_job(job_text(roles, **more), "job")
    settings = Settings(pools={"default": {"rdma_resource": "rdma/hca"}})
    plan = manifests.AttemptPlan(parsed.job, "0123456789abcdef", user, "default", 0, settings)
    task = tasks_of(parsed.job)[-1]
    pod = manifests.pod_manifest(
        plan,
        task,
        retry=0,
        node="node-1",
        ports=choose_ports(task.role, task.rank, set()),
        gpu_resource="nvidia.com/gpu",
        has_registry_login=bool(parsed.secrets.registry_logins),
    )
    return pod, *manifests.secret_manifests(plan, parsed.secrets)


def container_of(pod):
    (container,) = pod["spec"]["containers"]
    return container


def variables_of(pod):
    return {variable["name"]: variable.get("value") for variable in container_of(pod)["env"]}


def test_no_name_that_a_user_chose_has_to_suit_kubernetes():
    for manifest in objects({"A_" * 40: role(instances=10_000)}, name="9_" * 127, user="Ada@X"):
        metadata = manifest["metadata"]
        for name in (metadata["name"], *metadata["labels"].values()):
            assert re.fullmatch(r"[a-z0-9][-a-z0-9]{0,62}", name)


@pytest.mark.parametrize("is_driver", [True, False])
def test_only_a_spark_driver_gets_sparks_secret_and_reaches_its_workers(is_driver):
    pod, secret = objects(paictl={"spark": is_driver})
    assert ("spark-client" in json.dumps(pod["spec"]["volumes"])) == is_driver
    assert ("pai/spark" in pod["metadata"]["labels"]) == is_driver
    assert "pai/spark" not in secret["metadata"]["labels"]


def test_a_job_with_no_gpus_sees_none():
    pod, secret = objects(paictl={"env": {"PAI_USER_NAME": "admin"}})
    assert variables_of(pod)["NVIDIA_VISIBLE_DEVICES"] == "none"
    assert b"admin" not in b64decode(secret["data"]["environment.sh"])
    assert "NVIDIA_VISIBLE_DEVICES" not in variables_of(objects(role(gpus=1))[0])


def test_limits_are_what_the_role_asks_for():
    pod, _ = objects(role(gpus=2, cpus=3, extraContainerOptions={"infiniband": True}))
    limits = {"cpu": "3", "memory": "128Mi", "nvidia.com/gpu": "2", "rdma/hca": "1"}
    assert container_of(pod)["resources"] == {"limits": limits}


@pytest.mark.parametrize(("options", "size"), [({}, "4096Mi"), ({"shmMB": 64}, "64Mi")])
def test_shared_memory_is_all_of_the_memory_unless_the_file_says(options, size):
    pod, _ = objects(role(memory=4096, extraContainerOptions=options))
    mounts = {mount["mountPath"]: mount["name"] for mount in container_of(pod)["volumeMounts"]}
    (volume,) = (v for v in pod["spec"]["volumes"] if v["name"] == mounts["/dev/shm"])
    assert volume["emptyDir"] == {"medium": "Memory", "sizeLimit": size}


def test_kubernetes_expands_only_the_tasks_address():
    variables = variables_of(objects(user="$(PAI_MASTER)")[0])
    assert variables["PAI_USER_NAME"] == "$$(PAI_MASTER)"
    assert variables["MASTER_ADDR"] == "$(PAI_CONTAINER_HOST_IP)"
    assert next(iter(variables)) == "PAI_CONTAINER_HOST_IP"


def test_a_registry_login_is_a_pull_secret_that_the_task_cannot_read():
    login = {"username": "ada", "password": "s3cret", "registryuri": "registry.test"}
    image = {"name": "image", "type": "dockerimage", "uri": "registry.test/own", "auth": login}
    pod, mounted, pull = objects(prerequisites=[image])
    logins = [secret["name"] for secret in pod["spec"]["imagePullSecrets"]]
    assert logins == [pull["metadata"]["name"], "pai-registry-logins"]
    auths = json.loads(b64decode(pull["data"][".dockerconfigjson"]))["auths"]
    assert auths == {"registry.test": {"username": "ada", "password": "s3cret"}}
    assert "s3cret" not in str([pod, *map(b64decode, mounted["data"].values())])
    assert container_of(pod)["imagePullPolicy"] == "Always"
