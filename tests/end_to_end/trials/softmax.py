"""Softmax regression on small digits, in bare Python, so that it runs in the bundled image."""

import json
import math
import os
import time
from operator import mul
from pathlib import Path

from pai_client import tracking


def scores(weights, pixels):
    return [sum(map(mul, row, pixels)) for row in weights]


def accuracy(weights, digits):
    outputs = ((scores(weights, pixels), label) for pixels, label in digits)
    return sum(output.index(max(output)) == label for output, label in outputs) / len(digits)


def learn(weights, pixels, label, rate):
    output = scores(weights, pixels)
    odds = [math.exp(score - max(output)) for score in output]
    for digit, row in enumerate(weights):
        error = rate * (odds[digit] / sum(odds) - (digit == label))
        row[:] = [weight - error * pixel for weight, pixel in zip(row, pixels, strict=True)]
    return math.log(sum(odds)) + max(output) - output[label]


def wait_for_the_test():
    Path("/tmp/pid").write_text(str(os.getpid()))
    while not (Path("/tmp/go").exists() or Path(os.environ["PAI_HOME"], "go").exists()):
        time.sleep(0.2)


def train(trial, training, held_out):
    saved = trial.restore()
    weights = json.loads((saved / "weights.json").read_text()) if saved else None
    weights = weights or [[0.0] * len(training[0][0]) for _ in range(10)]
    print("Starting after epoch", trial.step)
    for epoch in range(trial.step + 1, trial.length + 1):
        for number, digit in enumerate(training, start=(epoch - 1) * len(training)):
            loss = learn(weights, *digit, trial.hyperparameters["rate"])
            trial.report_training(number, {"loss": loss})
        trial.report_validation(epoch, {"accuracy": accuracy(weights, held_out), "epochs": epoch})
        with trial.checkpoint(epoch) as folder:
            (folder / "weights.json").write_text(json.dumps(weights))
        if trial.should_stop():
            break
        wait_for_the_test()


if __name__ == "__main__":
    with tracking.start() as trial:
        train(trial, *json.loads(Path("digits.json").read_text()))
