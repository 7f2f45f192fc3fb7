"""Remakes the screenshots in docs/images: the real portal, on a database of made-up work.

python -m tests.support.readme_pictures
"""

import tempfile
from datetime import timedelta
from pathlib import Path

from pai_platform.jobs import Outcome
from tests.support.api_server import ADMIN_PASSWORD, plain_settings, serving
from tests.support.browser import SITE, chromium, log_in, tab, until_loaded
from tests.support.large_experiments import store_search
from tests.support.portal_server import serving_portal
from tests.support.postgres import free_port, shared_postgres
from tests.support.prometheus import Series, running_prometheus
from tests.support.stored_agents import store_agents
from tests.support.stored_jobs import StoredJob, v2_job

IMAGES = Path(__file__).parents[2] / "docs" / "images"
MACHINES = 12


def store_jobs(api):
    def submit(name, gpus):
        job = v2_job(name, gpus, defaults={"virtualCluster": "vision"})
        api.as_user("admin").post("/api/v2/jobs", json=job).raise_for_status()
        return StoredJob(api, "admin", name)

    submit("tokenize-corpus", 0).start(timedelta(minutes=26)).end()
    submit("resnet50-baseline", 4).start(timedelta(hours=9, minutes=12)).end()
    submit("vit-large-batch", 8).start(timedelta(minutes=4)).end(Outcome.STOPPED)
    submit("evaluate-imagenet", 1).start(timedelta(minutes=48)).end()
    submit("bert-finetune", 2).start(timedelta(hours=3, minutes=5))
    submit("resnet50-mixup", 4).start(timedelta(hours=1, minutes=41))
    submit("vit-pretrain", 8).wait("It needs 8 GPUs on one machine, and at most 3 are free.", 1)


def card_loads():
    for number in range(1, MACHINES + 1):
        machine = {"machine": f"gpu-{number:04}"}
        yield Series("pai_machine_up", machine, [1])
        for part, load in (("cpu", 0.3 + number % 5 / 10), ("memory", 0.2 + number % 3 / 5)):
            yield Series(f"pai_machine_{part}_ratio", machine, [load])
        for index in range(8):
            card = machine | {"index": str(index), "uuid": f"GPU-{number}-{index}"}
            is_held = index < 8 - number % 4 and number != 4
            yield Series("pai_gpu_healthy", card, [1])
            load = 0.99 - (number * 5 + index * 7) % 11 / 25
            yield Series("pai_gpu_utilization_ratio", card, [load * is_held])


def photograph(portal, pictures):
    with chromium() as browser, tab(browser, base_url=portal.replace("127.0.0.1", SITE)) as page:
        log_in(page, portal, "admin", ADMIN_PASSWORD)
        for name, (address, theme) in pictures.items():
            page.emulate_media(color_scheme=theme)
            page.goto(address)
            until_loaded(page)
            page.locator(".unavailable").wait_for(state="detached", timeout=120_000)
            page.screenshot(path=IMAGES / f"{name}.png")


def main(folder):
    with (
        shared_postgres().fresh_database() as url,
        running_prometheus(folder, list(card_loads())) as prometheus,
    ):
        own = {"portal_port": free_port(), "monitoring": prometheus.settings}
        values = plain_settings(url, folder, **own)
        with serving(values) as api, serving_portal(values):
            store_agents(api.database, MACHINES, queued=2)
            store_jobs(api)
            experiment, _ = store_search(url, "admin", trials=24, points=8000, curves=8)
            pictures = {
                "home": ("/", "light"),
                "experiment": (f"/experiments/{experiment}", "dark"),
                "cluster": ("/cluster", "light"),
            }
            photograph(f"http://127.0.0.1:{values['portal_port']}", pictures)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
