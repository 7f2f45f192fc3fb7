"""Saves a checkpoint and waits. Started again, it checks that checkpoint and ends."""

import random
import time

from pai_client import tracking

WEIGHTS = random.Random(0).randbytes(3 * 2**20)

with tracking.start() as trial:
    if saved := trial.restore():
        assert (saved / "weights").read_bytes() == WEIGHTS
        trial.report_validation(2, {"loss": 1})
    else:
        trial.report_validation(1, {"loss": 2})
        with trial.checkpoint(1) as folder:
            (folder / "weights").write_bytes(WEIGHTS)
        print("Saved")
        time.sleep(3600)
