"""DistributedDataParallel that trains until it is paused, and for ten more steps afterwards."""

import itertools
import os
import time

import torch
from torch import distributed, nn

from pai_client import tracking

distributed.init_process_group("gloo")
with tracking.start() as trial:
    model = nn.Linear(4, 1)
    if saved := trial.restore():
        model.load_state_dict(torch.load(saved / "model.pt"))
    parallel = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(parallel.parameters(), lr=trial.hyperparameters["rate"])
    torch.manual_seed(trial.seed + trial.rank + trial.step)

    for step in range(trial.step + 1, trial.step + 11) if saved else itertools.count(1):
        inputs = torch.randn(64, 4)
        loss = nn.functional.mse_loss(parallel(inputs), inputs.sum(dim=1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        trial.report_validation(step, {"loss": loss})
        if trial.should_stop():
            break
        time.sleep(0.1)

    with trial.checkpoint(step, sharded=True) as folder:
        if trial.rank == 0:
            torch.save(model.state_dict(), folder / "model.pt")
        (folder / f"rank-{trial.rank}").write_text(f"{step} {model.weight.tolist()}")
    os.write(1, f"Rank {trial.rank} left at step {step}: {trial.stop_reason}\n".encode())
distributed.destroy_process_group()
