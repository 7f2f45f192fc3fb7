"""Experiments written straight into the database, at sizes that no test could wait for."""

import json
from datetime import UTC, datetime, timedelta
from random import Random

import psycopg

from pai_platform.experiments import parse
from pai_platform.experiments.searchers.space import Space

FILE = """\
name: resnet-sweep
description: Learning rate, width and optimizer for ResNet-18
labels: [vision]
entrypoint: python3 train.py
hyperparameters:
  rate: {type: log, base: 10, minval: -5, maxval: -1}
  model:
    width: {type: int, minval: 16, maxval: 256}
    dropout: {type: double, minval: 0, maxval: 0.5}
  optimizer: {type: categorical, vals: [sgd, adam, rmsprop]}
  epochs: 20
searcher: {name: random, metric: loss, max_trials: %d}
"""

_EXPERIMENT = """
INSERT INTO experiments (username, uid, name, description, labels, workspace, project, pool,
    searcher, metric, smaller_is_better, max_trials, spec, hidden_text, state, reason, has_news,
    created_at, ended_at)
VALUES (%s, 0, %s, %s, %s, '', '', 'default', 'random', 'loss', true, %s, %s, %s, 'completed', '',
    false, now() - interval '3 hours', now())
RETURNING id
"""
_TRIALS = """
COPY trials (experiment_id, number, bracket, seed, point, hyperparameters, state, reason, notice,
    job_names, restarts, is_listening, step, progress, latest_value, best_value, score,
    rung_scores, created_at, ended_at) FROM STDIN
"""
_CURVE = """
WITH series AS (
    INSERT INTO metric_series (trial_id, "group", name, points)
    VALUES (%(trial)s, %(group)s, %(name)s, %(points)s) RETURNING id
)
INSERT INTO metric_points
SELECT id, n * %(stride)s,
    %(floor)s + 2 * exp(-6.0::float8 * n / %(points)s) + %(noise)s * random(), now()
FROM series, generate_series(1, %(points)s) AS n
"""


def store_search(database_url, username, trials=100_000, points=1_000_000, curves=1):
    """A finished search. Its best trials share `points` of training loss.

    Returns the ids of the experiment and of its best trial.
    """
    text = FILE % trials
    file = parse(text).experiment
    about = (username, file.name, file.description, [*file.labels], trials)
    with psycopg.connect(database_url, autocommit=True) as connection:
        [experiment] = connection.execute(
            _EXPERIMENT, (*about, file.model_dump_json(), text)
        ).fetchone()
        with connection.cursor().copy(_TRIALS) as copy:
            for row in _trial_rows(Space(file.hyperparameters), trials):
                copy.write_row((experiment, *row))
        best = connection.execute(
            "SELECT id, score FROM trials WHERE experiment_id = %s ORDER BY score, id LIMIT %s",
            (experiment, curves),
        ).fetchall()
        for trial, loss in best:
            curve, each = {"trial": trial, "name": "loss", "floor": loss}, points // curves
            training = {"group": "training", "points": each, "stride": 1, "noise": 0.2}
            validation = {"group": "validation", "points": 20, "stride": each // 20, "noise": 0.03}
            for kind in (training, validation):
                connection.execute(_CURVE, curve | kind)
        connection.execute("VACUUM ANALYZE")
    return experiment, best[0][0]


def _trial_rows(space, count):
    random, now = Random(7), datetime.now(UTC)
    for number in range(count):
        point = rate, width, dropout, optimizer = space.random_point(random)
        loss = 0.1 + (rate + 3) ** 2 / 5 + 10 / width + abs(dropout - 0.2) + (optimizer != 1) / 5
        texts = (json.dumps(point), json.dumps(space.hyperparameters(point)))
        times = (now - timedelta(minutes=random.uniform(5, 90)), now)
        results = (1000, 1, loss + 0.01, loss, loss, [])
        yield number, 0, number, *texts, "completed", "", "", [], 0, False, *results, *times
