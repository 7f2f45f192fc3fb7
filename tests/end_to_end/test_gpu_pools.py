"""One machine's two cards in two pools, from the configuration to the jobs."""

import pytest

from tests.support.admin import eventually
from tests.support.job_texts import role
from tests.support.lab_jobs import WAIT_FOR_GO, pods_of, say_go
from tests.support.stand_in_gpus import UUIDS, gpu_machine

pytestmark = [pytest.mark.lab, pytest.mark.timeout(900)]

SERVICES = ("drivers", "rest-server")
LOOK = "echo devices: /dev/nvidia*"


@pytest.fixture(scope="module")
def gpus(admin, lab, tmp_path_factory):
    with gpu_machine(admin, lab, tmp_path_factory.mktemp("gpus"), SERVICES) as gpus:
        gpus.set_agents(A100="0", T4=UUIDS[1])
        gpus.admin.paictl("service", "start", "-n", *SERVICES)
        yield gpus


def test_each_pool_has_its_own_card_and_lends_it_to_no_other(gpus, admin, researcher):
    def submit(name, pool, *commands, cards=1, **more):
        task = role(LOOK, *commands, gpus=cards)
        return researcher.submit(name, task, paictl={"pool": pool, **more})

    first = submit("first", "A100", "nvidia-smi -L", WAIT_FOR_GO)
    other = submit("other", "T4", "nvidia-smi -L", env={"NVIDIA_VISIBLE_DEVICES": "all"})
    researcher.prints(first, UUIDS[0])
    second = submit("second", "A100", "nvidia-smi -L")
    assert researcher.ended(other).state == "SUCCEEDED"
    no_card = submit("no-card", "T4", "export NVIDIA_VISIBLE_DEVICES=all", LOOK, cards=0)
    assert researcher.ended(no_card).state == "SUCCEEDED"

    [holder] = pods_of(admin, researcher, first)
    held = [f"pai-jobs/{holder['metadata']['name']}", None]
    eventually(lambda: [slot.pod for slot in gpus.slots] == held)
    assert researcher.client.status(second).state == "WAITING"
    assert not pods_of(admin, researcher, second)
    say_go(admin, [holder])
    assert researcher.ended(second).state == "SUCCEEDED"

    for job, card in {first: 0, second: 0, other: 1}.items():
        assert f"devices: /dev/nvidia{card} /dev/nvidiactl\n" in researcher.log(job)
        assert [uuid for uuid in UUIDS if uuid in researcher.log(job)] == [UUIDS[card]]
    assert researcher.log(no_card).count("devices: /dev/nvidia*\n") == 2
