"""Files in the home. tests/hdfs has the same pages on HDFS."""

import random

import pytest
from playwright.sync_api import expect

from tests.support.browser import confirm, press, review

NAME = "<b>a & b #1%?.html"
PAGE = b"<script>alert(1)</script>\n"
DROP = """() => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File(["abcdef"], "dropped", {lastModified: 1000}));
  document.dispatchEvent(new DragEvent("drop", {dataTransfer}));
}"""


@pytest.fixture
def changes(tmp_path):
    (tmp_path / "mount/pai").mkdir(parents=True)
    return {"storage": {"mount": str(tmp_path / "mount"), "quota_bytes": 30_000_000}}


@pytest.fixture
def upload(page, tmp_path):
    def upload(**files):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content)
        with page.expect_file_chooser() as chooser:
            press(page, "Upload")
        chooser.value.set_files([tmp_path / name for name in files])

    return upload


def row(page, name):
    return page.locator("#listing tr", has_text=name)


def test_files_go_up_come_back_and_are_renamed_and_deleted(page, upload):
    large = random.Random(0).randbytes(9 * 2**20)
    page.goto("/files")
    review(page, "files-empty")
    press(page, "New folder")
    page.get_by_label("Folder name").fill(" my runs ")
    press(page, "Create")
    page.get_by_role("link", name="my runs").click()
    upload(**{NAME: PAGE, "weights": large, "nothing": b""})
    expect(page.locator("#listing tbody th")).to_have_text([NAME, "nothing", "weights"])
    review(page, "files")

    for name, content in ((NAME, PAGE), ("weights", large)):
        with page.expect_download() as download:
            row(page, name).get_by_role("link", name="Download").click()
        assert download.value.path().read_bytes() == content

    for name, notice in (("nothing", "exists already"), ("../up", "no slash"), ("best", "called")):
        row(page, "weights").get_by_role("button", name="Rename").click()
        page.get_by_label("New name").fill(name)
        page.keyboard.press("Enter")
        expect(page.locator("#failure, #done")).to_contain_text(notice)
    page.get_by_role("link", name="best").click()
    expect(page.get_by_text("This is not text")).to_be_visible()
    page.get_by_role("link", name="my runs").click()
    page.get_by_role("link", name=NAME).click()
    expect(page.get_by_role("region", name="Preview")).to_have_text(PAGE.decode())
    review(page, "files-preview")

    page.locator(".steps a").nth(-3).click()
    press(page, "Delete")
    confirm(page)
    expect(page.get_by_text("This folder is empty")).to_be_visible()


def test_an_upload_asks_before_it_replaces_tells_of_a_full_quota_and_resumes(owner, page, upload):
    def content():
        return owner.get("/api/v2/files/content?path=notes").content

    owner.put("/api/v2/files/content?path=notes", content=b"old").raise_for_status()
    page.goto("/files")
    news = page.locator("#uploads [role=status]")
    upload(notes=b"new")
    page.get_by_role("alertdialog").get_by_role("button", name="Cancel").click()
    expect(news).to_have_text("Not uploaded")
    assert content() == b"old"

    upload(notes=b"new", huge=bytes(30_000_001))
    confirm(page)
    expect(news).to_contain_text(["Not uploaded", "Uploaded", "does not fit"])
    assert content() == b"new"

    # What has arrived of a file is not sent again.
    begun = {"path": "dropped", "upload": "6-1000", "offset": 0}
    owner.patch("/api/v2/files/upload", params=begun, content=b"ABC").raise_for_status()
    page.evaluate(DROP)
    expect(page.locator("#listing tbody th")).to_have_text(["dropped", "notes"])
    assert owner.get("/api/v2/files/content?path=dropped").content == b"ABCdef"


def test_a_file_is_never_a_page_and_others_files_stay_theirs(api, owner, owner_http):
    owner.put("/api/v2/files/content", params={"path": 'é"\n.html'}, content=PAGE)
    headers = owner_http.get("/files/download", params={"path": '~/é"\n.html'}).headers
    assert headers["Content-Disposition"] == "attachment; filename*=UTF-8''%C3%A9%22%0A.html"
    assert headers["Content-Type"] == "application/octet-stream"
    assert headers["Content-Security-Policy"] == "sandbox"

    long = "é" * 150_000
    owner.put("/api/v2/files/content?path=long", content=long.encode("utf-16"))
    preview = owner_http.get("/files?path=long").text
    assert (preview.count("é"), "Only the first" in preview) == (99_999, True)

    api.as_user("other").put("/api/v2/files/content?path=/datasets/other/set", content=b"x")
    theirs = owner_http.get("/files?path=/datasets/other").text
    assert (">set<" in theirs, "Rename" in theirs) == (True, False)
    for path, status, words in (
        ("/home/other", 403, "outside the folders"),
        ("absent", 404, "does not exist"),
    ):
        response = owner_http.get("/files", params={"path": path})
        assert (response.status_code, words in response.text) == (status, True), path
    refusal = owner_http.post("/files/delete?path=/datasets/other", data={"name": "set"})
    assert (refusal.status_code, "not yours to change" in refusal.text) == (403, True)
