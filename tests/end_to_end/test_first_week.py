"""A research group's first week, from the list of its students to a machine that breaks."""

import csv
import hashlib
import json
import random
import secrets
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from pai_management.lab import start_machine, stop_machine
from pai_management.progress import Progress
from tests.support.admin import eventually
from tests.support.browser import chromium, sign_in
from tests.support.images import docker_in_lab, write_dockerfile
from tests.support.laptop import PAI
from tests.support.students import SMALL, log_in, remove_users

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(1800)]

# Several of the storage's chunks, so that every machine holds a part.
DATA = random.Random(0).randbytes(20 * 2**20)
DIGEST = hashlib.sha256(DATA).hexdigest()
NOTE = "The learning rate was too high."


@pytest.fixture
def group(admin, tmp_path):
    """Twenty students from a spreadsheet. Gives the laptops of the first two."""
    suffix = secrets.token_hex(2)
    users = [f"student{number}-{suffix}" for number in range(20)]
    office = log_in(admin, tmp_path / "admin", "admin", admin.password)
    rows = ["username;email", *(f"{user};{user}@example.org" for user in users)]
    (office.home / "group.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    office.pai("user", "import", "group.csv")
    try:
        with (office.home / "group-passwords.csv").open(encoding="utf-8-sig") as file:
            slips = csv.DictReader(file, delimiter=";")
            passwords = {slip["username"]: slip["password"] for slip in slips}
        assert list(passwords) == users
        yield [log_in(admin, tmp_path / user, user, passwords[user]) for user in users[:2]]
    finally:
        remove_users(admin, office, users)


def test_the_first_week(admin, lab, group, tmp_path):
    first, second = group
    data, note = f"/datasets/{first.user}/noise/part-0", f"/home/{first.user}/notes.txt"
    read_both = f"sha256sum {data}; cat {note}"
    admin.paictl("image", "push", "-n", "jupyter", "--prepull")

    (first.home / "noise").mkdir()
    (first.home / "noise/part-0").write_bytes(DATA)
    (first.home / "notes.txt").touch()
    first.pai("fs", "put", "noise", f"/datasets/{first.user}/")
    first.pai("fs", "put", "notes.txt", note)

    first.variables["BROWSER"] = "echo"
    with first.terminal(PAI, "notebook", "--name", "thesis", "--memory", "1G") as terminal:
        link = terminal.shows(r"(http://\S+)\r")[1]
        edit_in_jupyter(admin, link, opened=terminal.shows(r"(file://\S+)\r")[1])
        eventually(lambda: first.pai("fs", "cat", note).out == NOTE)
        stranger_is_kept_out(admin, second, first.user, note)

    with cordoned(admin, machine_of(first, "thesis")):
        read = first.pai("run", "--no-upload", "-n", "read", *SMALL, "--", "sh", "-c", read_both)
    assert read.out.strip() == f"{DIGEST}  {data}\n{NOTE}"
    assert machine_of(first, "read") != machine_of(first, "thesis")
    first.pai("job", "stop", "thesis")

    image = f"tool-{first.user}"
    with docker_in_lab(lab):
        admin.paictl("image", "push", "-n", image, "-f", write_dockerfile(tmp_path / image, "hi"))
    own_image = ["--no-upload", "--image", f"pai.internal/{image}", *SMALL]
    assert first.pai("run", *own_image, "--", "cat", "/greeting").out == "hi\n"
    admin.paictl("image", "remove", "-n", f"pai.internal/{image}")

    # The machine that is left has never read the data set, so no cache of its own can answer.
    with stopped(admin, lab.machine(machine_of(first, "read"))):
        again = first.pai("run", "--no-upload", *SMALL, "--", "sh", "-c", read_both)
        assert again.out == read.out
        assert first.pai("fs", "cat", data).stdout == DATA

    with cordoned(admin, machine_of(first, "thesis")):
        assert first.pai("run", "--no-upload", *SMALL, "--", "cat", note).out.strip() == NOTE
    eventually(lambda: first.pai("fs", "put", "noise", "copy", check=False).returncode == 0)


def edit_in_jupyter(admin, link, opened):
    """In a browser that is signed in to the portal too."""
    address = admin.config.platform_master.address
    with chromium(address) as browser:
        page = browser.new_page()
        page.set_default_timeout(120_000)
        page.goto(f"http://{address}/")
        sign_in(page, "admin", admin.password)
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        portals = {cookie["value"] for cookie in page.context.cookies()}

        assert page.request.get(without_token(link, "/api/contents")).status == 403
        page.goto(opened)
        page.locator(".jp-DirListing-item", has_text="notes.txt").dblclick()
        page.locator(".jp-FileEditor .cm-content").click()
        page.keyboard.insert_text(NOTE)
        with page.expect_response(lambda r: r.request.method == "PUT" and "notes.txt" in r.url):
            page.keyboard.press("Control+s")
        notebooks = {cookie["value"] for cookie in page.context.cookies(link)}
        assert portals and notebooks and not portals & notebooks


def stranger_is_kept_out(admin, stranger, owner, note):
    def refusal(*arguments):
        ran = stranger.pai(*arguments, check=False)
        assert ran.returncode and NOTE not in ran.out
        return ran.out + ran.err

    job = f"{owner}~thesis"
    assert f"Only {owner}" in refusal("notebook", "--attach", job)
    assert f"Only {owner}" in refusal("job", "exec", job, "--", "cat", note)
    assert owner in refusal("fs", "cat", note)
    with admin.client() as client:
        address = client.status(job).tasks[0].address
    tries = f"id -u; cat {note}; /pai/runtime/busybox nc -w 2 {address} 8888 -e true"
    seen = refusal("run", "--no-upload", *SMALL, "--", "sh", "-c", tries)
    assert seen.startswith("0\n") and "No such file" in seen and "nc: " in seen


def without_token(link, path):
    return f"http://127.0.0.1:{urlsplit(link).port}{path}"


def machine_of(laptop, job):
    return json.loads(laptop.pai("job", "status", job, "--json").out)["tasks"][0]["machine"]


@contextmanager
def cordoned(admin, node):
    admin.kubectl("cordon", node)
    try:
        yield
    finally:
        admin.kubectl("uncordon", node)


@contextmanager
def stopped(admin, machine):
    """It is cordoned too, which spares the wait for Kubernetes to notice."""
    with cordoned(admin, machine.name):
        stop_machine(machine, Progress())
        try:
            yield
        finally:
            start_machine(machine, Progress())
