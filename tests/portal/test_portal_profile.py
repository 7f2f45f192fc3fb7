"""The visitor's own account."""

from playwright.sync_api import expect

from tests.support.api_server import PASSWORD
from tests.support.browser import confirm, press, review


def change_password(page, old, new, again):
    page.get_by_label("Current password").fill(old)
    page.get_by_label("New password", exact=True).fill(new)
    page.get_by_label("New password, again").fill(again)
    press(page, "Change the password")


def test_email_and_password_are_changed_and_this_session_goes_on(api, owner, page):
    page.goto("/profile")
    page.get_by_label("Email").fill("owner@example.org")
    press(page, "Save")
    expect(page.locator("#done")).to_have_text("Your email address is saved.")
    assert owner.get("/api/v2/users/me").json()["email"] == "owner@example.org"

    change_password(page, PASSWORD, "another one", "another two")
    again = page.get_by_label("New password, again")
    expect(again).to_have_accessible_description("This differs from the new password.")
    change_password(page, "wrong", "another one", "another one")
    old = page.get_by_label("Current password")
    expect(old).to_have_accessible_description("This is not your current password.")
    assert owner.get("/api/v2/users/me").status_code == 200

    change_password(page, PASSWORD, "another one", "another one")
    expect(page.locator("#done")).to_contain_text("Your password is changed")
    assert owner.get("/api/v2/users/me").status_code == 401
    assert api.log_in("owner", "another one").is_success


def test_a_token_is_made_copied_and_revoked(api, page):
    page.goto("/profile")
    press(page, "New application token")
    token = page.locator("#new-token").inner_text().removeprefix("export PAI_TOKEN=")
    script = api.with_token(token)
    assert script.get("/api/v2/users/me").json()["username"] == "owner"
    review(page, "profile")
    press(page, "Copy")
    page.get_by_label("Email").press("ControlOrMeta+v")
    expect(page.get_by_label("Email")).to_have_value(f"export PAI_TOKEN={token}")

    page.goto("/profile")
    [session] = page.context.cookies()
    assert token not in page.content() and session["value"] not in page.content()
    page.get_by_role("row", name=token[-6:]).get_by_role("button", name="Revoke").click()
    confirm(page)
    expect(page.locator("#done")).to_have_text("The token is revoked.")
    assert script.get("/api/v2/users/me").status_code == 401
