"""Short ways to write an experiment file."""

import pytest
import yaml

from pai_formats.experiments import parse_experiment
from pai_formats.problems import PaiError

RATE = {"rate": {"type": "double", "minval": 0, "maxval": 1}}
# One bracket, with rungs at 1, 2 and 4.
ASHA = {
    "name": "adaptive_asha",
    "max_trials": 4,
    "divisor": 2,
    "mode": "aggressive",
    "max_time": 4,
    "time_metric": "batches",
}


def file_text(searcher=None, **keys):
    searcher = {"name": "single", "metric": "loss", **(searcher or {})}
    file = {"name": "search", "entrypoint": "python3 train.py", "searcher": searcher, **keys}
    return yaml.safe_dump(file, sort_keys=False)


def parsed(searcher=None, **keys):
    return parse_experiment(file_text(searcher, **keys), "file")


def refusal(text):
    with pytest.raises(PaiError) as refused:
        parse_experiment(text, "file")
    return "\n".join(f"{problem} {problem.fix}" for problem in refused.value.problems)
