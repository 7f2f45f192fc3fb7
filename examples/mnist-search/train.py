"""Trains a small network on handwritten digits: by itself, or as one trial of a search."""

import sys
from pathlib import Path

import numpy as np
from network import Network, load_digits

from pai_client import tracking

DEFAULTS = {"learning_rate": 0.05, "momentum": 0.9, "weight_decay": 1e-4, "hidden": 64}
EPOCHS = 16

if not Path("digits.npz").exists():
    sys.exit("There is no digits.npz. Run `python examples/digits.py`, then submit again.")
training, held_out = load_digits("digits.npz")

with tracking.start(DEFAULTS) as trial:
    network = Network(**trial.hyperparameters, seed=trial.seed)
    if saved := trial.restore():
        network.state.update(np.load(saved / "network.npz"))
        print(f"Resumed after epoch {trial.step}")

    for epoch in range(trial.step + 1, (trial.length or EPOCHS) + 1):
        trial.report_training(epoch, {"loss": network.train_epoch(training, epoch)})
        accuracy = network.accuracy(held_out)
        trial.report_validation(epoch, {"accuracy": accuracy, "epochs": epoch})
        print(f"Epoch {epoch}: accuracy {accuracy:.3f}")
        with trial.checkpoint(epoch) as folder:
            np.savez(folder / "network.npz", **network.state)
        if trial.should_stop():
            break
