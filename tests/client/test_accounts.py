"""`pai user`, `pai group` and `pai virtual-cluster`, against the real REST server."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from pai_client import Client
from pai_client.accounts import Accounts
from pai_client.transport import UnavailableError
from tests.client.helpers import USER
from tests.support.api_server import ADMIN_PASSWORD, PASSWORD, serving
from tests.support.stored_audit import store_audit_entries
from tests.support.stored_jobs import StoredJob, v2_job


@pytest.fixture
def admin(api, pai, tmp_path, monkeypatch):
    """Runs a command as the admin, and expects it to succeed unless `code` says otherwise."""
    monkeypatch.chdir(tmp_path)
    assert pai("login", "-m", api.url, "-u", "admin", stdin=ADMIN_PASSWORD).code == 0

    def run(*arguments, code=0, **options):
        ran = pai(*arguments, **options)
        assert ran.code == code and "Unexpected" not in ran.err, ran
        return ran

    return run


def listed(admin, kind):
    return {each["name"]: each for each in json.loads(admin(kind, "list", "--json").out)}


def test_the_audit_log_is_listed_across_pages(api, admin):
    store_audit_entries(api.database, 1200)
    admin("group", "add", "class")
    assert "create_group  class" in admin("audit", "--user", "admin").out
    assert len(json.loads(admin("audit", "--limit", "1100", "--json").out)) == 1100
    [login] = csv.DictReader(admin("audit", "--action", "log_in", "--csv").out.splitlines())
    assert (login["USERNAME"], login["ADDRESS"], login["OUTCOME"]) == ("admin", "127.0.0.1", "done")
    assert "since" in admin("audit", "--since", "last week", code=1).err


def test_twenty_are_imported_and_each_can_log_in(api, admin):
    admin("group", "add", "class")
    rows = [f"Größe;student{n};student{n}@example.org;;class" for n in range(19)]
    text = "\r\n".join(["Name;Username;E-Mail;Password;Groups", *rows, "x;tutor;;their own;"])
    Path("class.csv").write_bytes(text.encode("cp1252"))
    assert "20 users would be added" in admin("user", "import", "class.csv", "--dry-run").err
    assert "tutor" not in listed(admin, "user")

    ran = admin("user", "import", "class.csv", "--virtual-cluster", "vision")
    assert "Added 20 users" in ran.err and "not read: Name." in ran.err
    handout = Path("class-passwords.csv")
    assert handout.stat().st_mode & 0o777 == 0o600
    rows = csv.DictReader(handout.read_text("utf-8-sig").splitlines(), delimiter=";")
    passwords = {row["username"]: row["password"] for row in rows}
    assert len(set(passwords.values())) == 19
    for name, password in (passwords | {"tutor": "their own"}).items():
        assert api.log_in(name, password).is_success
        assert password not in ran.out + ran.err
    student = listed(admin, "user")["student7"]
    assert student["groups"] == ["class", "default", "vision"]
    assert student["email"] == "student7@example.org"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("two words,,,", "'two words' cannot be a user name"),
        ("Researcher,,,", "User researcher already exists"),
        ("user1,,,", "user1 is listed more than once"),
        ("user2,=cmd@example.org,,", "is not an email address"),
        ("user2,,short,", "6 to 1024 characters"),
        ("user2,,,vison", "Did you mean vision?"),
    ],
)
def test_one_bad_row_is_named_and_nobody_is_added(admin, row, message):
    Path("class.csv").write_text(f"username,email,password,groups\nuser1\n\n{row}\nuser3\n")
    refusal = admin("user", "import", "class.csv", code=1).err
    assert "class.csv:4: " in refusal and message in refusal and "Nobody was added" in refusal
    assert set(listed(admin, "user")) == {"admin", "end-to-end-test", USER}
    assert not Path("class-passwords.csv").exists()


def test_made_up_passwords_are_never_lost(api, admin, monkeypatch):
    Path("class.csv").write_text("username\nuser1\n")
    Path("class-passwords.csv").write_text("of last year")
    assert "may hold passwords" in admin("user", "import", "class.csv", code=1).err
    assert Path("class-passwords.csv").read_text() == "of last year"

    def lose_the_answer(self, people, *, dry_run=False, add=Accounts.add_users):
        add(self, people, dry_run=dry_run)
        if not dry_run:
            raise UnavailableError()

    monkeypatch.setattr(Accounts, "add_users", lose_the_answer)
    assert (
        "in new.csv" in admin("user", "import", "class.csv", "--passwords", "new.csv", code=1).err
    )
    name, password, _ = Path("new.csv").read_text("utf-8-sig").splitlines()[1].split(",")
    assert api.log_in(name, password).is_success


def test_passwords_are_made_up_given_and_changed(api, admin, pai):
    first = admin("user", "add", "user1").out.strip()
    assert api.log_in("user1", first).is_success
    second = admin("user", "passwd", "user1").out.strip()
    assert not api.log_in("user1", first).is_success and api.log_in("user1", second).is_success
    assert admin("user", "passwd", "user1", "--ask-password", stdin="the third\r\n").out == ""

    assert pai("login", "-u", "user1", stdin="the third").code == 0
    assert "incorrect" in pai("user", "passwd", stdin="a guess\nthe fourth\n").err
    assert pai("user", "passwd", stdin="the third\nthe fourth\n").code == 0
    assert api.log_in("user1", "the fourth").is_success
    assert pai("job", "list").code == 0, "they stay logged in"
    assert "Only an admin" in pai("user", "passwd", USER).err


def test_a_disabled_users_tokens_stop_at_once_and_for_good(api, admin):
    login = api.as_user(USER)
    script = api.with_token(login.post("/api/v2/tokens/application").json()["token"])

    def statuses():
        return {
            c.get(f"/api/v2/{p}").status_code for c in (login, script) for p in ("jobs", "files")
        }

    assert "nobody is not found" in admin("user", "disable", USER, "nobody", code=1).err
    assert statuses() == {200}
    admin("user", "disable", USER)
    assert statuses() == {401}
    assert "is disabled" in api.log_in(USER, PASSWORD).json()["message"]
    assert api.anonymous.get("/api/v2/registry/token", auth=(USER, PASSWORD)).is_client_error
    assert listed(admin, "user")[USER]["is_disabled"]

    admin("user", "enable", USER)
    assert statuses() == {401} and api.log_in(USER, PASSWORD).is_success
    for needed in ("admin", "end-to-end-test"):
        admin("user", "disable", needed, code=1)
        admin("user", "remove", needed, "--yes", code=1)


def test_removing_says_what_happens_to_the_files_and_asks(api, admin, shared_files):
    for name in ("keeper", "leaver"):
        for path in ("thesis.tex", f"/datasets/{name}/digits"):
            api.as_user(name).put(
                "/api/v2/files/content", params={"path": path}, content=b"x" * 1024
            )

    asked = admin("user", "remove", "keeper", stdin="n\n", code=1).out
    (home,) = shared_files.glob("homes/keeper.*")
    assert "(2 KiB) are kept" in asked and str(home) in asked and "keeper" in listed(admin, "user")
    admin("user", "remove", "keeper", stdin="y\n")
    assert "ERASED" in admin("user", "remove", "leaver", "--erase-files", stdin="y\n").out
    left = {path for path in shared_files.rglob("*") if path.is_file()}
    assert left == {home / "thesis.tex", shared_files / "datasets/keeper/digits"}
    assert not {"keeper", "leaver"} & set(listed(admin, "user"))


def test_nobody_is_removed_while_a_job_runs_or_their_files_are_away(api, admin, shared_files):
    api.as_user("idle")
    api.as_user(USER).post("/api/v2/jobs", json=v2_job()).raise_for_status()
    assert "1 unfinished job" in admin("user", "remove", "idle", USER, "--yes", code=1).err
    assert api.as_user("admin").delete(f"/api/v2/users/{USER}?eraseFiles=true").status_code == 409
    assert api.as_user("admin").delete(f"/api/v2/users/{USER}").status_code == 409
    in_v1 = api.as_user("admin").request("DELETE", "/api/v1/user", data={"username": USER})
    assert in_v1.status_code == 409
    shared_files.rmdir()
    assert "not running" in admin("user", "remove", "idle", "-y", "--erase-files", code=1).err
    assert {"idle", USER} <= set(listed(admin, "user"))


def test_quotas(admin):
    assert admin("user", "quota", USER, "1.5T").out == f"{USER} uses 0 bytes of 1.5 TiB.\n"
    assert "of 100 GiB" in admin("user", "quota", USER, "default").out
    assert "with its unit" in admin("user", "quota", USER, "12", code=2).err


def test_a_group_opens_a_virtual_cluster_to_its_members(admin):
    admin("group", "add", "lab", "--virtual-cluster", "vision")
    admin("group", "join", "lab", USER)
    assert admin("group", "members", "lab").out == f"{USER}\n"
    assert listed(admin, "user")[USER]["virtual_clusters"] == ["default", "vision"]
    assert "1 member." in admin("group", "remove", "lab", stdin="n\n", code=1).out
    admin("group", "leave", "lab", USER)
    assert listed(admin, "user")[USER]["virtual_clusters"] == ["default"]
    admin("group", "remove", "lab")
    assert set(listed(admin, "group")) == {"admingroup", "default", "vision"}
    assert "built in" in admin("group", "remove", "vision", code=1).err


def guarantees(url):
    with Client(url) as client:
        client.login("admin", ADMIN_PASSWORD)
        return {each.name: each.capacity for each in client.accounts().virtual_clusters()}


def test_an_added_virtual_cluster_lasts_until_the_configuration_takes_it_over(
    api, admin, server, settings_values
):
    admin("virtual-cluster", "add", "course", "--capacity", "20%")
    server.close()
    with serving(settings_values):
        assert guarantees(api.url) == {"default": 20, "vision": 60, "course": 20}
    with serving(settings_values | {"virtual_clusters": {"default": {}, "course": {}}}):
        assert guarantees(api.url) == {"default": 50, "course": 50}
    with serving(settings_values):
        assert guarantees(api.url) == {"default": 25, "vision": 75}


def test_a_virtual_cluster_is_added_used_disabled_and_removed(api, admin):
    def submit(name):
        job = v2_job(name, defaults={"virtualCluster": "course"})
        return api.as_user(USER).post("/api/v2/jobs", json=job).json()["message"]

    admin("virtual-cluster", "add", "course", "--capacity", "20", "--description", "Autumn")
    admin("virtual-cluster", "set", "course", "--max-capacity", "50")
    assert "20%         50%" in admin("virtual-cluster", "list").out
    assert "may not use" in submit("early")
    admin("group", "join", "course", USER)
    assert "is submitted" in submit("train")
    admin("virtual-cluster", "disable", "course")
    assert "is disabled" in submit("late")
    assert "have not ended" in admin("virtual-cluster", "remove", "course", "-y", code=1).err
    StoredJob(api, USER).start().end()
    assert "has members, so it stays" in admin("virtual-cluster", "remove", "course", "-y").err
    assert "not found" in submit("gone")
    assert listed(admin, "group")["course"]["virtual_clusters"] == []


def test_faulty_virtual_clusters_change_nothing(admin):
    admin("virtual-cluster", "add", "course", "--capacity", "70")
    before = listed(admin, "virtual-cluster"), listed(admin, "group")
    for arguments, message in {
        "add course": "already exists",
        "set absent --capacity 1": "not found",
        "set vision --capacity 1": "services-configuration.yaml",
        "remove default -y": "services-configuration.yaml",
        "add other --capacity 31": "leave only 30%",
        "add other --pool absent": "Pool absent is not found",
        "set course --max-capacity 60": "more than the limit",
        "add admingroup": "gives other rights",
        "add _other": "a letter or a digit at each end",
        "add a/b": "is not a name",
    }.items():
        assert message in admin("virtual-cluster", *arguments.split(), code=1).err
    assert (listed(admin, "virtual-cluster"), listed(admin, "group")) == before


def test_the_platforms_side_of_resetting_the_admin(api, settings_values, tmp_path):
    script = api.with_token(api.as_user("admin").post("/api/v2/tokens/application").json()["token"])
    (tmp_path / "settings.json").write_text(json.dumps(settings_values))
    subprocess.run(
        [sys.executable, "-m", "pai_platform", "reset-admin"],
        env={"PAI_SETTINGS": str(tmp_path / "settings.json")},
        input="a new one, with ü".encode(),
        check=True,
    )
    assert api.log_in("admin", "a new one, with ü").is_success
    assert script.get("/api/v2/users/me").status_code == 401
