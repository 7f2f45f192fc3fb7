"""Submitting from the form and the editor."""

import json
import re

from playwright.sync_api import expect

from pai_formats.jobs import MAX_FILE_BYTES
from pai_platform import jobs
from pai_platform.portal.pages.submit import STARTERS
from tests.support.browser import press, review
from tests.support.stored_jobs import v1_job, v2_job


def editor(page, address="/submit"):
    page.goto(address)
    return page.get_by_label("Job file")


def import_file(page, content):
    with page.expect_file_chooser() as chooser:
        press(page, "Import a file")
    chooser.value.set_files({"name": "job.json", "mimeType": "text/plain", "buffer": content})


def test_the_form_and_the_file_follow_each_other(api, page):
    text = editor(page)
    review(page, "submit")
    text.fill("# Mine.\ndescription: kept\n" + text.input_value().replace("cpu: 1", "cpu: 3"))
    expect(page.get_by_label("Cores each")).to_have_value("3")

    press(page, "Add a task role")
    second = page.get_by_role("group", name="Task role 2")
    second.get_by_label("Role name").fill("worker")
    expect(second.locator(":invalid")).to_have_count(1)
    second.get_by_label("Role name").press_sequentially("_b", delay=150)
    second.get_by_label("Image").fill("pytorch/pytorch")
    second.get_by_label("Commands").fill("echo '</textarea>'")
    page.get_by_label("Virtual cluster").select_option("default")
    page.get_by_label("Job name").fill("by-form")
    with page.expect_download() as download:
        press(page, "Export")
    assert download.value.suggested_filename == "by-form.yaml"
    assert download.value.path().read_text() == text.input_value()

    # With no pause after the last key.
    page.get_by_label("Variables").fill("SEED=007")
    press(page, "Submit")
    page.wait_for_url("/jobs/owner~by-form")
    job = jobs.job_detail(api.database, "owner", "by-form").job
    assert [(role.name, role.image, role.resources.cpus) for role in job.roles] == [
        ("worker", "paictl/python:bundled", 3),
        ("worker_b", "pytorch/pytorch", 3),
    ]
    assert (job.environment, "</textarea>" in job.roles[1].script) == ({"SEED": "007"}, True)
    assert jobs.job_config(api.database, "owner", "by-form").startswith("# Mine.\ndescription: k")


def test_a_fault_is_shown_at_its_line_and_the_text_is_kept(page):
    text = editor(page)
    example = text.input_value()
    text.fill("taskRoles: [")
    expect(page.get_by_label("Job name")).to_be_disabled()

    faulty = "\n# </textarea> é\n" + example.replace("cpu: 1", "cpu: <b>many")
    line = faulty.splitlines().index("      cpu: <b>many") + 1
    text.fill(faulty)
    expect(page.locator("#gutter mark")).to_have_text(str(line))
    expect(page.get_by_label("Cores each")).to_have_value("<b>many")
    review(page, "submit-faulty")

    press(page, "Submit")
    page.get_by_role("alert").get_by_role("link", name=f"Line {line}").click()
    expect(text).to_have_value(faulty)
    selected = text.evaluate("e => e.value.slice(e.selectionStart, e.selectionEnd)")
    assert selected == "      cpu: <b>many"

    page.context.clear_cookies()
    press(page, "Submit")
    expect(page.get_by_role("alert")).to_contain_text("Your session has ended.")
    expect(text).to_have_value(faulty)


def test_a_v1_file_saved_on_windows_is_imported_and_what_is_no_job_file_is_not(page):
    text, job = editor(page), json.dumps(v1_job(authFile="hdfs://auth"), indent=2)
    import_file(page, job.replace("\n", "\r\n").encode("utf-16"))
    expect(page.get_by_label("Job name")).to_have_value("train")
    for content, words in ((b"\x89PNG", "not text"), (b" " * (MAX_FILE_BYTES + 1), "at most")):
        import_file(page, content)
        expect(page.get_by_role("alert")).to_contain_text(words)
    expect(text).to_have_value(job)

    page.get_by_label("Tasks", exact=True).fill("2")
    with page.expect_download() as download:
        press(page, "Export")
    assert download.value.suggested_filename == "train.json"
    assert json.loads(download.value.path().read_text())["taskRoles"][0]["taskNumber"] == 2
    press(page, "Submit")
    expect(page.get_by_role("heading", level=1)).to_have_text("train is submitted")
    expect(page.locator(".problems")).to_contain_text("authFile is not read")
    review(page, "submitted")


def test_every_template_is_accepted_and_a_clone_has_no_secret(api, owner, page):
    for name in STARTERS:
        editor(page, f"/submit?template={name}")
        press(page, "Submit")
        page.wait_for_url(f"/jobs/owner~{name}-*")

    job = v2_job(secrets={"token": "s3cret-token"})
    job["prerequisites"][0]["auth"] = {"username": "me", "password": "s3cret-login"}
    owner.post("/api/v2/jobs", json=job).raise_for_status()
    page.goto("/jobs/owner~train")
    page.get_by_role("link", name="Clone").click()
    expect(page.get_by_label("Job name")).to_have_value(re.compile("train-[0-9a-f]{4}$"))
    expect(page.locator("#findings li")).to_contain_text(["Put the real value in."] * 2)
    assert "s3cret" not in page.content()

    api.as_user("other").post("/api/v2/jobs", json=v2_job()).raise_for_status()
    assert page.goto("/submit?clone=other~train").status == 403


def test_a_stranger_gets_no_large_file_read(http):
    answer = http.post(
        "/submit/form", data={"text": "a: b\n" * 9000}, headers={"Accept": "application/json"}
    )
    assert answer.status_code == 401
