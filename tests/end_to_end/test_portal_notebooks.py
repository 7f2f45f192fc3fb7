"""The real JupyterLab and TensorBoard, started and opened by the portal's button."""

import re
from importlib.resources import files

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, press, sign_in
from tests.support.laptop import PAI
from tests.support.students import student  # noqa: F401

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(1500)]

PATIENCE_MS = 240_000
PASSWORD = "a student's pass&word"
CELL = (
    "from tensorboard.summary import Writer; run = Writer('runs/first'); "
    "run.add_scalar('falling_loss', 0.5, 1); run.close(); print(6 * 7, 'written')"
)
# What a script in a notebook can try against the portal and the API.
TRIES = """async ([portal, job]) => {
  const asked = (path, more) => fetch(portal + path, {credentials: "include", ...more});
  await asked(`/jobs/${job}/stop`, {method: "POST", mode: "no-cors"});
  const status = (path) => asked(path).then((answer) => answer.status, () => "unreadable");
  return [await status("/jobs"), await status("/rest-server/api/v2/users/me"), document.cookie];
}"""


@pytest.fixture
def page(admin, student):  # noqa: F811
    admin.paictl("image", "push", "-n", "jupyter", "--prepull")
    with admin.client() as client:
        client.accounts().set_password(student.user, PASSWORD)
    master = str(admin.config.platform_master.address)
    student.pai("login", "-m", f"http://{master}", "-u", student.user, stdin=PASSWORD.encode())
    with chromium(master) as browser:
        page = browser.new_context(base_url=f"http://{master}").new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.goto("/notebooks")
        sign_in(page, student.user, PASSWORD)
        yield page


def start(page, program):
    page.get_by_label("Memory, MiB").fill("1024")
    press(page, f"Start {program}")
    page.wait_for_url(re.compile(":9288/"))
    return page.url.split("/")[3]


def test_a_notebook_runs_a_cell_apart_from_the_portal_and_tensorboard_shows_it(
    admin,
    student,  # noqa: F811
    page,
):
    portal = f"http://{admin.config.platform_master.address}"
    name = start(page, "JupyterLab")
    page.locator(".jp-LauncherCard[data-category=Notebook]").first.click()
    page.get_by_text("(ipykernel) | Idle").wait_for()
    page.locator(".jp-Cell .cm-content").click()
    page.keyboard.insert_text(CELL)
    page.keyboard.press("Shift+Enter")
    expect(page.locator(".jp-OutputArea")).to_contain_text(["42 written"], timeout=PATIENCE_MS)

    job = f"{student.user}~{name}"
    assert page.evaluate(TRIES, [portal, job]) == ["unreadable", "unreadable", ""]
    with admin.client() as client:
        assert client.status(job).state == "RUNNING"

    # The idle time-out and `pai notebook` both find Jupyter under its longer path.
    script = files("pai_platform.jobs.controller").joinpath("activity.sh").read_text()
    look = ["/pai/runtime/busybox", "sh", "-c", script, "-", "/pai"]
    assert '"last_activity"' in student.pai("job", "exec", name, "--", *look).out
    with student.terminal(PAI, "notebook", "--attach", name) as terminal:
        port, path = terminal.shows(r"localhost:(\d+)(\S+)\r").groups()
        assert httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False, timeout=60).is_success
    student.pai("job", "stop", name)

    page = page.context.new_page()
    page.set_default_timeout(PATIENCE_MS)
    page.goto("/files?path=runs")
    page.get_by_role("link", name="TensorBoard").click()
    start(page, "TensorBoard")
    page.get_by_text("falling_loss").first.wait_for()
