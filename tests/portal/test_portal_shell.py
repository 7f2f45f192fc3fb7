"""What surrounds every page: navigation, theme, language and static files."""

import pytest
from playwright.sync_api import expect

from pai_platform.portal import assets
from pai_platform.portal.navigation import PORTAL
from tests.support.browser import NARROW, WIDE, press, review
from tests.support.npm import platform_libraries


def background(page):
    return page.evaluate("getComputedStyle(document.body).backgroundColor")


def test_theme_and_language_follow_the_browser_until_they_are_chosen(page):
    page.goto("/jobs?state=FAILED")
    light = background(page)
    page.emulate_media(color_scheme="dark")
    assert background(page) != light
    press(page, "Light")
    expect(page.get_by_role("button", name="Light")).to_have_attribute("aria-pressed", "true")
    page.wait_for_load_state()
    assert background(page) == light

    press(page, "中文")
    expect(page.get_by_role("heading", level=1)).to_have_text("作业")
    expect(page.locator("html")).to_have_attribute("lang", "zh-Hans")
    assert page.url.endswith("/jobs?state=FAILED")
    page.goto("/install")
    page.get_by_role("button", name="复制").first.click()
    expect(page.get_by_role("button", name="已复制")).to_be_visible()


def test_a_phone_has_a_menu_that_the_keyboard_opens(page):
    page.goto("/install")
    review(page, "install")
    page.set_viewport_size(NARROW)
    jobs = page.get_by_role("link", name="Jobs")
    expect(jobs).to_be_hidden()
    for key in ("Tab", "Tab", "Tab", "Enter", "Tab", "Tab"):
        page.keyboard.press(key)
    expect(jobs).to_be_focused()
    page.keyboard.press("Enter")
    page.wait_for_url("/jobs")
    page.goto("/nowhere")
    page.set_viewport_size(WIDE)
    review(page, "not-found")


def test_the_review_finds_what_is_wrong(stranger):
    stranger.goto("/login")
    review(stranger, "login")
    stranger.evaluate("document.querySelector('label').remove()")
    with pytest.raises(AssertionError, match="label"), pytest.MonkeyPatch.context() as patch:
        patch.delenv("PAICTL_SCREENSHOTS", raising=False)
        review(stranger, "")


def test_every_link_leads_to_a_page_in_both_languages_and_only_admins_to_theirs(
    owner_http, admin_http
):
    offered = owner_http.get("/jobs").text
    for section in PORTAL.navigation:
        for link in section.links:
            assert (f'href="{link.path}"' in offered) != section.admins_only
            page = admin_http.get(link.path, headers={"Accept-Language": "zh"})
            if not page.is_redirect:  # To the dashboard.
                assert "跳到正文" in page.text and page.status_code != 404, link.path
                is_refused = owner_http.get(link.path).status_code == 403
                assert is_refused == section.admins_only, link.path


def test_static_files_are_compressed_and_kept_and_all_scripts_are_under_500_kb(http):
    style = http.get(f"/static/{assets.VERSION}/parts.css")
    assert style.num_bytes_downloaded < len(style.content) / 2
    assert "immutable" in style.headers["Cache-Control"]
    outdated = http.get("/static/0/parts.css", headers={"Accept-Encoding": "identity"})
    assert (outdated.content, outdated.headers["Cache-Control"]) == (style.content, "no-store")

    own = [len(content) for name, content in assets.FILES.items() if name.endswith(".js")]
    libraries = [file.stat().st_size for file in platform_libraries().rglob("*.js")]
    assert sum(own + libraries) < 500_000
