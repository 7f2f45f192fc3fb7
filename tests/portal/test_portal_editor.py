"""Submitting from the editor."""

import json

from playwright.sync_api import expect

from pai_formats.jobs import MAX_FILE_BYTES
from tests.support.browser import press
from tests.support.stored_jobs import v1_job


def editor(page):
    page.goto("/submit")
    return page.get_by_label("Job file")


def import_file(page, content):
    with page.expect_file_chooser() as chooser:
        press(page, "Import a file")
    chooser.value.set_files({"name": "job.json", "mimeType": "text/plain", "buffer": content})


def test_the_example_is_accepted_as_it_is_time_after_time(owner, page):
    for _ in range(2):
        editor(page)
        press(page, "Submit")
        page.wait_for_url("/jobs/owner~hello-*")
    assert len(owner.get("/api/v2/jobs").json()) == 2


def test_a_fault_is_shown_at_its_line_and_the_text_is_kept(page):
    text = editor(page)
    faulty = "\n# </textarea> é\n" + text.input_value().replace("cpu: 1", "cpu: many")
    line = faulty.splitlines().index("      cpu: many") + 1
    text.fill(faulty)
    press(page, "Submit")

    page.get_by_role("link", name=f"Line {line}").click()
    expect(text).to_have_value(faulty)
    expect(page.locator("#gutter mark")).to_have_text(str(line))
    selected = text.evaluate("e => e.value.slice(e.selectionStart, e.selectionEnd)")
    assert selected == "      cpu: many"


def test_a_file_saved_on_windows_is_imported_and_its_warnings_are_shown(page):
    text, job = editor(page), json.dumps(v1_job(authFile="hdfs://auth"), indent=2)
    import_file(page, job.replace("\n", "\r\n").encode("utf-16"))
    expect(text).to_have_value(job)
    press(page, "Submit")
    expect(page.locator(".problems")).to_contain_text("authFile is not read")
    page.get_by_role("link", name="Open the job").click()
    page.wait_for_url("/jobs/owner~train")


def test_what_cannot_be_a_job_file_leaves_the_editor_as_it_was(page):
    text = editor(page)
    example = text.input_value()
    for content, words in ((b"\x89PNG", "not text"), (b" " * (MAX_FILE_BYTES + 1), "at most")):
        import_file(page, content)
        expect(page.get_by_role("alert")).to_contain_text(words)
    expect(text).to_have_value(example)


def test_the_text_outlives_the_session(page):
    editor(page).fill("an hour's work")
    page.context.clear_cookies()
    press(page, "Submit")
    expect(page.get_by_role("alert")).to_contain_text("Your session has ended.")
    expect(page.get_by_label("Job file")).to_have_value("an hour's work")
