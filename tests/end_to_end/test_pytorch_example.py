"""examples/pytorch/README.md, typed as it stands, and what commonly breaks such training."""

import re

import pytest

from tests.support.examples import EXAMPLES, commands_in, example_with_digits, number_after, type_as

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(1800)]

[TRAIN], [ALL_REDUCE] = commands_in(EXAMPLES / "pytorch/README.md")

LARGE_BATCHES = """
import torch
images = torch.ones(1, 2**20).expand(100, -1)
for batch in torch.utils.data.DataLoader(images, batch_size=50, num_workers=1):
    print(batch.nbytes >> 20, "MiB, shared:", batch.is_shared())
"""


@pytest.fixture(scope="module", autouse=True)
def image(admin):
    admin.paictl("image", "push", "-n", "pytorch", "--prepull")


@pytest.fixture
def example(tmp_path):
    return example_with_digits("pytorch", tmp_path)


@pytest.fixture
def type_in(admin, researcher, example):
    return lambda line, **options: type_as(researcher, admin, example, line, **options).stdout


def test_two_machines_train_one_network(type_in, researcher):
    output = type_in(TRAIN)
    [job] = researcher.jobs()
    first, second = (task.machine for task in researcher.client.status(job.id).tasks)
    assert first != second and f"The ranks are on {first}, {second}." in output
    assert output.count("Epoch 4: 2,000 digits") == 2
    assert "All 2 ranks hold the same" in output
    assert number_after("Accuracy on 1,000 held-out digits:", output) >= 0.90


def test_ranks_that_share_no_gradients_are_noticed(type_in, example):
    script = example / "ddp.py"
    script.write_text(script.read_text().replace("DistributedDataParallel(model)", "model"))
    assert "The ranks have ended with different weights." in type_in(TRAIN, check=False)


def test_the_bandwidth_is_printed_although_rank_0_starts_late(type_in):
    late = """sh -c '[ "$RANK" != 0 ] || sleep 30; exec torchrun all_reduce.py'"""
    output = type_in(ALL_REDUCE.replace("torchrun all_reduce.py", late))
    assert "Every sum was right." in output and "measures no network" not in output
    milliseconds, gigabits = re.search(r"64 MiB in +(\S+) ms: (\S+) Gbit/s", output).groups()
    expected = 64 * 2**20 * 8 / float(milliseconds) / 1e6
    assert float(gigabits) == pytest.approx(expected, abs=0.01, rel=0.01)


def test_two_ranks_of_one_machine_say_that_they_measure_no_network(type_in):
    one_task = ALL_REDUCE.replace("--tasks 2 --cpus 2", "")
    assert "measures no network" in type_in(
        one_task.replace("torchrun", "torchrun --nproc-per-node 2")
    )


def test_a_data_loader_has_room_in_shared_memory(type_in, example):
    """A container's usual 64 MiB end it with a bus error."""
    (example / "load.py").write_text(LARGE_BATCHES)
    output = type_in("pai run --image pai.internal/pytorch -- python load.py")
    assert output.count("200 MiB, shared: True") == 2
