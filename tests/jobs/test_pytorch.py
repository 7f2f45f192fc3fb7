"""Real PyTorch on the variables alone, with processes for tasks and gloo for NCCL."""

import shutil
import subprocess
from pathlib import Path

import pytest

from pai_formats.jobs import parse_job
from pai_platform.jobs.tasks import RENDEZVOUS, tasks_of
from pai_platform.jobs.variables import Peer, framework_variables
from tests.support.job_texts import job_text, role
from tests.support.postgres import free_port

TORCHRUN = shutil.which("torchrun")

pytestmark = [pytest.mark.long, pytest.mark.skipif(not TORCHRUN, reason="needs PyTorch on PATH")]

TRAIN = """
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(total := torch.ones(1))
os.write(1, f"{dist.get_rank()} of {int(total)} on card {os.environ['LOCAL_RANK']}\\n".encode())
dist.destroy_process_group()
"""


@pytest.mark.parametrize(
    ("program", "gpus", "expected"),
    [
        ("python", 1, [["1 of 2 on card 0"], ["0 of 2 on card 0"]]),
        ("torchrun", 2, [["1 of 3 on card 0", "2 of 3 on card 1"], ["0 of 3 on card 0"]]),
    ],
)
def test_every_gpu_gets_a_rank(tmp_path, program, gpus, expected):
    (tmp_path / "train.py").write_text(TRAIN)
    job = parse_job(job_text({"worker": role(gpus=gpus), "master": role(gpus=1)}), "job").job
    peers = [Peer(task, "127.0.0.1", {RENDEZVOUS: [free_port()]}) for task in tasks_of(job)]
    tasks = [
        subprocess.Popen(
            [Path(TORCHRUN).with_name(program), tmp_path / "train.py"],
            env=framework_variables(me, peers) | {"GLOO_SOCKET_IFNAME": "lo"},
            stdout=subprocess.PIPE,
            text=True,
        )
        for me in peers
    ]
    try:
        outputs = [task.communicate(timeout=240)[0].splitlines() for task in tasks]
    finally:
        for task in tasks:
            task.terminate()
    assert [sorted(line for line in lines if "card" in line) for lines in outputs] == expected
