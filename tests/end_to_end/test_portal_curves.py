"""An experiment in the portal, through the gateway: from the example to its best checkpoint."""

import tarfile

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, confirm, press, review, sign_in, tab

pytestmark = [pytest.mark.lab, pytest.mark.long]

TRIAL_MS = 100_000
# It runs beside the example's script, so that the trials need the uploaded folder.
HOOK = "export SECONDS_PER_EPOCH=0.5\n"


@pytest.fixture
def page(admin):
    master = str(admin.config.platform_master.address)
    with chromium(master) as browser, tab(browser, base_url=f"http://{master}") as page:
        page.goto("/experiments/new")
        sign_in(page, "admin", admin.password)
        yield page


def test_the_curves_of_the_example_grow_and_its_best_checkpoint_downloads(page, tmp_path):
    (tmp_path / "startup-hook.sh").write_text(HOOK)
    editor = page.get_by_label("Experiment file")
    text = editor.input_value().replace("max_trials: 4", "max_trials: 2")
    pace = "float(os.environ['SECONDS_PER_EPOCH'])"
    editor.fill(text.replace("import time", "import os, time").replace("0.25", pace))
    page.locator("#folder").set_input_files(tmp_path)
    expect(page.locator("#code-status")).to_contain_text("1 file")
    press(page, "Create")

    chart = page.locator("#curves")
    expect(chart).to_have_attribute("data-state", "ready", timeout=TRIAL_MS)
    first_seen = chart.locator(".chart-legend").inner_text()
    expect(page.locator("#heading .state")).to_have_text("Completed", timeout=TRIAL_MS)
    expect(chart.locator("li")).to_have_count(2)
    expect(chart.locator(".chart-legend")).not_to_have_text(first_seen, use_inner_text=True)
    review(page, "experiment-on-the-lab")

    best = page.locator(".stat").filter(has_text="Best checkpoint")
    with page.expect_download() as download:
        best.get_by_role("link").click()
    with tarfile.open(download.value.path()) as archive:
        x = float(archive.extractfile(archive.next()).read().split()[0])
    assert best.locator("strong").inner_text() == f"{x * x:.4g}"

    press(page, "Delete")
    confirm(page)
    expect(page.locator("main")).to_contain_text("is deleted.")
