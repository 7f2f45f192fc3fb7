"""Starting a notebook. tests/interactive has the way into it, and the lab the real JupyterLab."""

from playwright.sync_api import expect

from pai_platform import jobs
from pai_platform.jobs import Outcome
from tests.support.browser import confirm, press, review
from tests.support.stored_jobs import StoredJob


def test_a_notebook_is_started_awaited_listed_and_stopped(api, owner, page):
    page.goto("/notebooks")
    review(page, "notebooks-empty")
    page.get_by_label("Stop when idle for").fill("60")
    press(page, "Start JupyterLab")
    expect(page.get_by_role("alert")).to_contain_text("Write it like 45s, 90m")
    page.get_by_label("Stop when idle for").fill("2h")
    press(page, "Start JupyterLab")
    expect(page.get_by_text("Starting JupyterLab…")).to_be_visible()
    review(page, "notebook-starting")

    [notebook] = owner.get("/api/v2/notebooks").json()
    name = notebook["job"]["name"]
    assert notebook["path"] == f"/{name}/"
    assert jobs.job_detail(api.database, "owner", name).job.idle_timeout_seconds == 7200
    StoredJob(api, "owner", name).start().end(Outcome.FAILED, 127)
    expect(page.get_by_text("JupyterLab has ended")).to_be_visible()

    page.goto("/notebooks?kind=tensorboard&folder=~/my runs")
    press(page, "Start TensorBoard")
    page.get_by_role("main").get_by_role("link", name="Notebooks").click()
    name = page.locator("tbody th a").inner_text()
    variables = jobs.job_detail(api.database, "owner", name).job.environment
    assert variables == {"TENSORBOARD_LOGDIR": "my runs"}
    review(page, "notebooks")
    press(page, "Stop")
    confirm(page)
    expect(page.locator("tbody")).to_contain_text("Stopping")
