"""How soon each page of the portal and the dashboard can be used, on a very large cluster.

Run `python -m benchmarks.portal_pages [WORD...]` in the checkout. Words choose among the addresses.
It starts its own PostgreSQL, REST server, portal, Prometheus, kube-apiserver and Chromium.

A page is usable once its scripts have run, nothing in it says that it is loading, and it is
painted. The browser's cache is off, so each load is a first visit. The login page, which shows no
data, is the floor to compare with.
"""

import argparse
import os
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import psycopg
from playwright.sync_api import Page

from benchmarks.job_list import STORE_JOBS
from pai_formats.dashboard import PREFIX
from pai_platform.settings import Settings
from pai_platform.store import Database
from tests.support import dashboard
from tests.support.admin import eventually
from tests.support.api_server import (
    ADMIN_PASSWORD,
    NO_RATE_LIMITS,
    Api,
    ServerProcess,
    plain_settings,
)
from tests.support.browser import SITE, chromium, log_in, tab
from tests.support.kubernetes import control_plane
from tests.support.large_experiments import store_search
from tests.support.npm import platform_libraries
from tests.support.portal_server import without_secrets
from tests.support.postgres import free_port, shared_postgres
from tests.support.prometheus import PASSWORD, running_prometheus
from tests.support.services import make_configuration
from tests.support.stored_agents import store_agents
from tests.support.stored_audit import store_audit_entries
from tests.support.stored_jobs import StoredJob, long_log, v2_job

MACHINES = 1000
PAGES = {
    "No data": "/login /submit /notebooks /profile /install /users /groups",
    "100,000 ended jobs, 6,500 running and 10,000 waiting, on 1,000 machines of 8 cards": (
        "/ /jobs /jobs?page=4000 /jobs?search=sweep-777 /jobs?state=FAILED&order=name "
        "/cluster /cluster/agents/gpu-0001 /virtual-clusters /queue /usage /alerts"
    ),
    "A log of 100 MB": "/jobs/admin~train /jobs/admin~train/timeline",
    "100,000 trials, and a curve of a million points": (
        "/experiments /experiments/{experiment} /experiments/{experiment}/hyperparameters "
        "/experiments/{experiment}?group=training&metric=loss /trials/{trial}"
    ),
    "A million entries": "/audit /audit?search=nothing",
}
DASHBOARD_PAGES = (
    "/map /services /nodes /nodes/gpu-0001 /workloads /pods /containers /images /events"
)

STOPWATCH = """
window.measured = new Promise((resolve) => {
  let freeze = 0;
  new PerformanceObserver((tasks) => {
    freeze = Math.max(freeze, ...tasks.getEntries().map((task) => task.duration));
  }).observe({ type: "longtask" });
  const painted = () => new Promise((then) => requestAnimationFrame(() => setTimeout(then)));
  addEventListener("DOMContentLoaded", async () => {
    for (await painted(); document.querySelector("[aria-busy=true]"); ) await painted();
    const scripts = performance.getEntriesByType("resource").filter((r) => r.name.endsWith(".js"));
    const bytes = scripts.reduce((sum, script) => sum + script.decodedBodySize, 0);
    const failure = document.querySelector("#failure, .unavailable, [data-state=error]");
    resolve({ usable: performance.now(), freeze, bytes, failure: failure?.textContent });
  });
});
"""


def main(words: list[str], loads: int) -> None:
    def chosen(pages: str, site: str) -> list[str]:
        addresses = [site + page for page in pages.split()]
        return [each for each in addresses if not words or any(word in each for word in words)]

    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        values = start_servers(running, folder)
        names = store_everything(running, values)
        page = running.enter_context(tab(running.enter_context(chromium())))
        log_in(page, f"http://127.0.0.1:{values['portal_port']}", "admin", ADMIN_PASSWORD)
        page.add_init_script(STOPWATCH)
        page.set_default_timeout(120_000)
        network = page.context.new_cdp_session(page)
        network.send("Network.enable")
        network.send("Network.setCacheDisabled", {"cacheDisabled": True})

        print(f"Of {loads} loads each{'median':>46}{'slowest':>10}{'freeze':>10}{'script':>10}")
        for title, pages in PAGES.items():
            portal = f"http://{SITE}:{values['portal_port']}"
            report(page, title, chosen(pages.format(**names), portal), loads)
        site = f"http://{SITE}:{values['dashboard_port']}{PREFIX}"
        if addresses := chosen(DASHBOARD_PAGES, site):
            start_dashboard(running, folder, values)
            eventually(lambda: (answer := page.goto(f"{site}/nodes")) and answer.ok)
            report(page, "The dashboard, with 1,000 nodes and 3,000 pods", addresses, loads)


def start_servers(running: ExitStack, folder: Path) -> dict[str, Any]:
    alert = {"alertname": "MachineDown", "severity": "critical", "summary": "It does not answer."}
    alerts = [alert | {"machine": f"gpu-{number:04}"} for number in range(50, MACHINES, 97)]
    prometheus = running.enter_context(running_prometheus(folder, alerts=alerts))
    values: dict[str, Any] = plain_settings(
        running.enter_context(shared_postgres().fresh_database()),
        folder,
        rate_limits=NO_RATE_LIMITS,
        portal_port=free_port(),
        dashboard_port=free_port(),
        browser_libraries=str(platform_libraries()),
        monitoring={"url": prometheus.settings.url, "password": PASSWORD},
    )
    api = running.enter_context(ServerProcess(values, folder))
    portal = running.enter_context(ServerProcess(without_secrets(values), folder, "portal"))
    api.wait_for()
    portal.wait_for()
    return values


def store_everything(running: ExitStack, values: dict[str, Any]) -> dict[str, int]:
    url = values["database_url"]
    database = Database(url)
    running.callback(database.close)
    with psycopg.connect(url) as connection:
        connection.execute(STORE_JOBS)
    store_agents(database, MACHINES)
    store_audit_entries(database, 1_000_000)
    api = Api(Settings.model_validate(values), database, running)
    api.as_user("admin").post("/api/v2/jobs", json=v2_job()).raise_for_status()
    StoredJob(api, "admin").start().write(long_log(100_000_000))
    experiment, trial = store_search(url, "admin")
    return {"experiment": experiment, "trial": trial}


def start_dashboard(running: ExitStack, folder: Path, values: dict[str, Any]) -> None:
    (folder / "configuration").mkdir()
    config = make_configuration(folder / "configuration")
    plane = running.enter_context(control_plane())
    own = dashboard.install_dashboard(plane, config)
    dashboard.add_fleet(plane, config, MACHINES)
    running.enter_context(dashboard.serving_dashboard(plane, values | own))


def report(page: Page, title: str, addresses: list[str], count: int) -> None:
    if addresses:
        print(f"\n{title} (load average {os.getloadavg()[0]:.1f})")
    for address in addresses:
        loads = [measure(page, address) for _ in range(count)]
        times = [load["usable"] for load in loads]
        freeze = statistics.median(load["freeze"] for load in loads)
        figures = "".join(f"{ms:7.0f} ms" for ms in (statistics.median(times), max(times), freeze))
        path = "/" + address.split("/", 3)[3]
        print(f"{path:51}{figures}{loads[0]['bytes'] / 1000:7.0f} KB", flush=True)
        for failure in {load["failure"] for load in loads} - {None}:
            print(f"  NOT VALID, as it lacked some of its data: {failure}")


def measure(page: Page, address: str) -> Any:
    # From a page of the same site that does nothing, so that no refresh competes.
    page.goto(urljoin(address, "/healthz"))
    page.goto(address, wait_until="commit")
    load = page.evaluate("measured")
    assert page.url == address, f"{address} leads to {page.url}"
    return load


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--loads", type=int, default=3)
    main(**vars(parser.parse_args()))
