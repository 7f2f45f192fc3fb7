"""Loads a downloaded checkpoint, and says how many held-out digits it reads correctly."""

import argparse
from pathlib import Path

import numpy as np
from network import load_digits, scores

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("checkpoint", type=Path, help="the folder that holds network.npz")
try:
    weights = np.load(parser.parse_args().checkpoint / "network.npz")
    _, (pixels, labels) = load_digits(Path(__file__).with_name("digits.npz"))
except OSError as error:
    parser.error(str(error))
print(f"Accuracy {np.mean(scores(weights, pixels)[1].argmax(axis=1) == labels):.3f}")
