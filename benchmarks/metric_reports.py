"""What reporting a metric costs the training loop, and how many points the server takes.

Run `python -m benchmarks.metric_reports` in the checkout. It starts its own PostgreSQL and server.
"""

import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import psycopg

from pai_client import Client, tracking
from pai_platform.settings import Settings
from pai_platform.store import Database
from tests.support.api_server import (
    ADMIN_PASSWORD,
    NO_RATE_LIMITS,
    Api,
    ServerProcess,
    plain_settings,
)
from tests.support.postgres import shared_postgres
from tests.support.stored_trials import StoredExperiment

NAMES = ("loss", "accuracy", "learning_rate", "gradient_norm", "throughput")
TRIALS = 8
CALLS = 5_000
POINTS = 200_000

Report = Callable[[int, dict[str, float]], object]


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(shared_postgres().fresh_database())
        values = plain_settings(url, folder, rate_limits=NO_RATE_LIMITS)
        start_server = partial(ServerProcess, values, folder)
        server = stack.enter_context(start_server())
        server.wait_for()
        api = Api(
            Settings.model_validate(values), stack.enter_context(closing(Database(url))), stack
        )
        search = {"name": "random", "metric": "loss", "max_trials": 2 + TRIALS}
        stored = StoredExperiment(api, "admin", search).trials
        timed, alone, *together = (stack.enter_context(start(trial, folder)) for trial in stored)

        print(f"{f'A report of {len(NAMES)} metrics':40}{'median':>10}{'p99':>10}{'slowest':>10}")
        report_calls("pai_client.tracking", timed.report_training)
        report_calls("a line in a file, flushed", partial(append_line, folder / "lines"))
        report_calls("a request that waits for the server", partial(request, stored[0]), calls=200)
        server.process.kill()
        report_calls("pai_client.tracking, the server killed", timed.report_training)
        server = stack.enter_context(start_server())
        server.wait_for()
        timed.close()

        print(f"\n{'From the first call until all is stored':40}{'points a second':>20}")
        report_rate("1 trial", [alone], url)
        report_rate(f"{TRIALS} trials at once", together, url)
        with Client(api.url) as client:
            client.login("admin", ADMIN_PASSWORD)
            started = time.perf_counter()
            client.results.metrics(stored[1].id, points=1000)
            took = time.perf_counter() - started
        print(f"\nThinning {POINTS:,} points to 1,000 a series takes {took:.2f} s.")
        print(f"The server's memory peaked at {server.peak_memory_mb():.0f} MB.")


def start(stored: Any, folder: Path) -> tracking.Trial:
    os.environ.update(stored.variables(folder))
    return tracking.start()


def report_calls(title: str, report: Report, calls: int = CALLS) -> None:
    times = []
    for step in range(calls):
        metrics = dict.fromkeys(NAMES, 1 / (step + 1))
        started = time.perf_counter()
        report(step, metrics)
        times.append((time.perf_counter() - started) * 1000)
        time.sleep(0.001)  # A step on a GPU.
    figures = statistics.median(times), statistics.quantiles(times, n=100)[-1], max(times)
    print(f"{title:40}" + "".join(f"{figure:7.3f} ms" for figure in figures))


def append_line(path: Path, step: int, metrics: dict[str, float]) -> None:
    with path.open("a") as file:
        print(json.dumps({"step": step, **metrics}), file=file)


def request(stored: Any, step: int, metrics: dict[str, float]) -> None:
    stored.send(("waited", step, metrics)).raise_for_status()


def report_rate(title: str, trials: list[tracking.Trial], database_url: str) -> None:
    def flood(trial: tracking.Trial) -> None:
        for step in range(POINTS // len(NAMES) // len(trials)):
            trial.report_training(step, dict.fromkeys(NAMES, 1 / (step + 1)))
        trial.close()

    before, started = stored_points(database_url), time.perf_counter()
    with ThreadPoolExecutor(len(trials)) as pool:
        list(pool.map(flood, trials))
    took = time.perf_counter() - started
    assert stored_points(database_url) - before == POINTS
    print(f"{title:40}{POINTS / took:20,.0f}")


def stored_points(database_url: str) -> int:
    with psycopg.connect(database_url) as connection:
        [(count,)] = connection.execute("SELECT count(*) FROM metric_points")
    return int(count)


if __name__ == "__main__":
    main()
