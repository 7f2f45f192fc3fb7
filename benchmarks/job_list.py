"""How fast the job list is with 100,000 stored jobs, and how much memory the server takes.

Run `python -m benchmarks.job_list` in the checkout. It starts its own PostgreSQL and server.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
import psycopg

from tests.support.api_server import ADMIN_PASSWORD, NO_RATE_LIMITS, ServerProcess, plain_settings
from tests.support.postgres import shared_postgres

STORE_JOBS = """
INSERT INTO jobs (key, username, name, origin, virtual_cluster, pool, priority, role_count,
    task_count, gpu_count, tags, stop_requested, state, reason, attempt_number, user_retries,
    platform_retries, preemptions, submitted_at, started_at, completed_at)
SELECT left(md5(n::text), 16), 'user' || n % 50, 'resnet-sweep-' || n, 'openpai-v2', 'default',
    'default', 50, 1, 1, n % 9, ARRAY['batch' || n % 100], false,
    CASE WHEN n % 10 = 0 THEN 'failed' ELSE 'succeeded' END, 'Every task has ended.', 0, 0, 0, 0,
    now(), now(), now() + random() * interval '1 day'
FROM generate_series(1, 100000) AS n
"""

PAGES = {
    "newest": "",
    "newest, with the total": "withTotalCount=true",
    "last page, with the total": "withTotalCount=true&offset=99900",
    "one user's, with the total": "withTotalCount=true&username=user7",
    "by state, with the total": "withTotalCount=true&state=FAILED",
    "by tag, with the total": "withTotalCount=true&tagsContain=batch7",
    "by keyword, with the total": "withTotalCount=true&keyword=sweep-777",
    "sorted by end, with the total": "withTotalCount=true&order=completionTime,DESC",
}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, shared_postgres().fresh_database() as url:
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(STORE_JOBS)
            connection.execute("VACUUM ANALYZE")
        settings = plain_settings(url, Path(folder), rate_limits=NO_RATE_LIMITS)
        with (
            ServerProcess(settings, Path(folder)) as server,
            httpx.Client(base_url=f"{settings['api_url']}/api/v2", timeout=300) as client,
        ):
            server.wait_for()
            credentials = {"username": "admin", "password": ADMIN_PASSWORD}
            log_in = partial(client.post, "/authn/basic/login", data=credentials)
            client.headers["Authorization"] = f"Bearer {log_in().json()['token']}"
            report_speed(client)
            report_memory(client, server, log_in)


def report_speed(client: httpx.Client) -> None:
    print(f"{'A page of 100, of 100,000 jobs':36}{'median':>10}{'p90':>10}")
    for title, query in PAGES.items():
        times = [milliseconds(partial(client.get, f"/jobs?limit=100&{query}")) for _ in range(20)]
        median, p90 = statistics.median(times), statistics.quantiles(times, n=10)[-1]
        print(f"{title:36}{median:7.0f} ms{p90:7.0f} ms")
    for limit in (5000, 50_000):
        took = milliseconds(partial(client.get, f"/jobs?limit={limit}"))
        print(f"{f'a page of {limit:,}':36}{took:7.0f} ms")


def report_memory(
    client: httpx.Client, server: ServerProcess, log_in: Callable[[], httpx.Response]
) -> None:
    largest_job = {
        "jobName": "largest",
        "image": "paictl/python:bundled",
        "taskRoles": [{"name": "worker", "taskNumber": 10_000, "command": "true"}],
    }
    client.post("/jobs", json=largest_job).raise_for_status()
    print(f"\n{'Peak memory of the server':46}{server.peak_memory_mb():5.0f} MB")
    for title, count, request in (
        ("100 logins", 100, log_in),
        ("40 pages of 5,000", 40, partial(client.get, "/jobs")),
        ("4 pages of 50,000", 4, partial(client.get, "/jobs?limit=50000")),
        ("10 reads of a job of 10,000 tasks", 10, partial(client.get, "/jobs/largest")),
    ):
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(milliseconds, [request] * count))
        print(f"{f'after {title} at once':46}{server.peak_memory_mb():5.0f} MB")


def milliseconds(request: Callable[[], httpx.Response]) -> float:
    started = time.perf_counter()
    request().raise_for_status()
    return (time.perf_counter() - started) * 1000


if __name__ == "__main__":
    main()
