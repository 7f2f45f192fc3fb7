"""Users, groups, the import, and the audit log that tells of them."""

import csv
import html
import re

from playwright.sync_api import expect

from tests.support.api_server import PASSWORD
from tests.support.browser import confirm, press, review
from tests.support.stored_audit import store_audit_entries


def follow(page, name):
    page.get_by_role("main").get_by_role("link", name=name, exact=True).click()


def download(page, name):
    with page.expect_download() as started:
        follow(page, name)
    return list(csv.DictReader(started.value.path().read_text("utf-8-sig").splitlines()))


def names(admin):
    return [user["username"] for user in admin.get("/api/v2/users").json()]


def test_a_group_and_a_user_are_added_and_changed(api, admin, admin_page):
    page = admin_page
    page.goto("/groups")
    follow(page, "Add group")
    page.get_by_label("Name", exact=True).fill("lab")
    page.get_by_label("vision").check()
    review(page, "new-group")
    press(page, "Add group")
    expect(page.get_by_text("No members yet")).to_be_visible()
    press(page, "Edit")
    page.get_by_label("Description").fill("<i>Room 4</i>")
    press(page, "Save")
    expect(page.get_by_text("<i>Room 4</i>")).to_be_visible()
    review(page, "group-empty")

    page.goto("/users")
    follow(page, "Add user")
    page.get_by_label("User name").fill("admin")
    page.get_by_label("Email").fill("s1@example.org")
    press(page, "Add user")
    expect(page.get_by_role("alert")).to_contain_text("already exists")
    review(page, "new-user")
    page.get_by_label("User name").fill("student")
    press(page, "Add user")
    made_up = page.locator("#password").inner_text()
    assert api.log_in("student", made_up).is_success
    review(page, "password")

    follow(page, "Continue")
    page.get_by_label("lab").check()
    press(page, "Save groups")
    page.get_by_label("Quota").fill("1.5")
    press(page, "Save quota")
    expect(page.get_by_text("0 B of 1.5 GiB")).to_be_visible()
    review(page, "user")
    stored = admin.get("/api/v2/users/student").json()
    assert (stored["email"], stored["virtualCluster"]) == ("s1@example.org", ["default", "vision"])
    press(page, "Reset password")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    press(page, "Reset")
    expect(page.get_by_text("student has a new password.")).to_be_visible()
    assert [api.log_in("student", each).is_success for each in (made_up, PASSWORD)] == [False, True]
    press(page, "Disable")
    confirm(page)
    expect(page.get_by_role("button", name="Enable")).to_be_visible()
    assert not api.log_in("student", PASSWORD).is_success


def test_a_user_is_removed_and_the_log_tells_of_it(api, admin, admin_page):
    page = admin_page
    store_audit_entries(api.database, 60)
    api.as_user("student").post("/api/v2/groups", json={"groupname": "lab"})
    admin.post("/api/v2/groups", json={"groupname": "lab"})
    admin.put("/api/v2/users/student/group", json={"groupname": "lab"})
    api.log_in("admin", "a guess")
    page.goto("/groups")
    review(page, "groups")
    follow(page, "lab")
    press(page, "Take out")
    confirm(page)
    expect(page.get_by_text("student is no longer in lab.")).to_be_visible()
    page.goto("/users/student")
    follow(page, "Remove")
    review(page, "remove-user")
    press(page, "Remove")
    expect(page.get_by_text("student is removed.")).to_be_visible()
    assert names(admin) == ["admin"]

    page.goto("/audit")
    expect(page.locator("tbody tr").first).to_contain_text(re.compile(r"remove_user\s+student"))
    review(page, "audit-full")
    follow(page, "Older")
    expect(page.locator("tbody tr").last).to_contain_text("log_in")
    page.get_by_label("Outcome").select_option("refused")
    press(page, "Search")
    expect(page.locator("tbody code")).to_have_text(["log_in", "create_group"])
    assert [each["username"] for each in download(page, "Export CSV")] == ["admin", "student"]
    page.get_by_label("Last day").fill("2020-01-01")
    press(page, "Search")
    expect(page.get_by_text("No entry matches")).to_be_visible()
    review(page, "audit-empty")


def test_a_class_is_imported_whole_or_not_at_all(api, admin, admin_page):
    page = admin_page

    def preview(*rows):
        text = "\r\n".join(["Größe;Username;E-Mail;Password;Groups", *rows])
        file = {"name": "class.csv", "mimeType": "text/csv", "buffer": text.encode("cp1252")}
        page.get_by_label("CSV file").set_input_files(file)
        press(page, "Preview")

    good = ["1;s1;s1@example.org;;", "2;s2;;their own;"]
    page.goto("/import-users")
    page.get_by_label("Also put everyone in").select_option("vision")
    preview(*good, "", "3;<b>s3</b>;;;", "4;s4;;;visoin")
    faults = [re.compile("Line 5.*<b>s3</b>", re.S), re.compile("Line 6.*mean vision", re.S)]
    expect(page.get_by_role("alert").get_by_role("listitem")).to_have_text(faults)
    review(page, "import-faults")
    preview(*good)
    expect(page.get_by_text("These columns are not read")).to_be_visible()
    assert names(admin) == ["admin"]
    review(page, "import-preview")

    press(page, "Add 2 users")
    expect(page.get_by_text("2 users are added.")).to_be_visible()
    [handed] = download(page, "Download the passwords")
    assert api.log_in("s1", handed["password"]).is_success
    assert api.log_in("s2", "their own").is_success

    admin.put("/api/v2/users", json={"data": {"username": "s2", "email": "=2+2"}})
    page.goto("/users")
    review(page, "users")
    page.get_by_label("Group").select_option("vision")
    press(page, "Search")
    assert [(u["username"], u["email"], u["groups"]) for u in download(page, "Export CSV")] == [
        ("s1", "s1@example.org", "default vision"),
        ("s2", "'=2+2", "default vision"),
    ]
    page.get_by_label("Name or email").fill("nobody")
    press(page, "Search")
    expect(page.get_by_text("No user matches")).to_be_visible()
    review(page, "users-empty")


def test_a_name_that_is_taken_after_the_preview_stops_the_whole_import(api, admin, admin_http):
    def upload(content):
        return admin_http.post("/import-users", files={"file": ("class.csv", content)})

    shown = upload(b"username\nfirst\nsecond\n").text
    plan = html.unescape(re.search(r'name="plan" value="([^"]*)"', shown)[1])
    api.as_user("second")
    refusal = admin_http.post("/import-users/confirm", data={"plan": plan})
    assert refusal.status_code == 400 and "Line 3" in refusal.text
    assert names(admin) == ["admin", "second"]

    assert "Line 2" in upload(b"username\nthird\0").text
    assert "workbook" in upload(b"PK\3\4").text
    assert upload(b"username\n" + b"x" * 1_000_000).status_code == 413
    assert admin_http.post("/import-users", data={"file": "text"}).status_code == 400
    assert admin_http.post("/import-users/confirm", data={"plan": "{}"}).status_code == 400
