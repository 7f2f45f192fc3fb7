"""What every task runs. TF_CONFIG tells it whether it is the parameter server or a worker."""

import os
import sys
from pathlib import Path

import numpy as np
from cluster import Task, Worker, serve_parameters
from matrix_product import multiply
from training import train

DIGITS = Path(__file__).with_name("digits.npz")


def main() -> None:
    if not DIGITS.exists():
        sys.exit("There is no digits.npz. Run `python examples/digits.py`, then submit again.")
    task = Task()
    print(f"This is {task.role} {task.index}, on {os.environ['PAI_MACHINE']}.")
    if task.role == "ps":
        serve_parameters(task)
    else:
        worker = Worker(task)
        multiply(worker)
        train(worker, np.load(DIGITS))


if __name__ == "__main__":
    main()
