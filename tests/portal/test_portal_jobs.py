"""The job list and a job's page."""

import pytest
from playwright.sync_api import expect

from pai_platform.jobs import Outcome
from tests.support.browser import press
from tests.support.stored_jobs import StoredJob, v2_job

MARKUP = "<img src=x onerror=alert(1)> & </pre>"


@pytest.fixture
def job(api, owner):
    owner.post("/api/v2/jobs", json=v2_job(instances=2)).raise_for_status()
    return StoredJob(api, "owner")


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def test_the_list_fills_by_itself_and_can_be_paged_filtered_and_searched(api, owner, page):
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    for number in range(27):
        owner.post("/api/v2/jobs", json=v2_job(f"job-{number}")).raise_for_status()
    StoredJob(api, "owner", "job-3").start()
    names = page.locator("tbody th a")
    expect(page.get_by_text("1\N{EN DASH}25 of 27 jobs")).to_be_visible()

    follow(page, "Waiting")
    follow(page, "Next")
    expect(names).to_have_text(["job-0"])
    follow(page, "Running")
    expect(names).to_have_text(["job-3"])

    page.get_by_label("Search jobs").fill(" JOB-26 ")
    press(page, "Search")
    expect(page.get_by_text("No job matches")).to_be_visible()
    follow(page, "All")
    expect(names).to_have_text(["job-26"])

    page.goto("/jobs?page=9")
    expect(names).to_have_text(["job-1", "job-0"])


def test_a_refresh_keeps_the_focus_and_what_is_being_typed(job, page):
    page.get_by_label("Search jobs").fill("half a wor")
    link = page.get_by_role("link", name="train")
    link.focus()
    job.start()
    expect(page.locator("tbody")).to_contain_text("Running")
    expect(link).to_be_focused()
    expect(page.get_by_label("Search jobs")).to_have_value("half a wor")


def test_a_jobs_page_follows_it_from_the_queue_to_its_end(job, page):
    job.wait(f"It needs 8 GPUs. {MARKUP}", 3)
    page.goto("/jobs/owner~train")
    reason, output = page.locator("#reason"), page.locator("#output")
    expect(reason).to_have_text(f"Number 3 in the queue. It needs 8 GPUs. {MARKUP}")

    job.start().write(f"{MARKUP}\n\x1b[32m10%\x1b[0m\r".encode() + "50% é".encode()[:-1])
    expect(output).to_have_text(f"{MARKUP}\n50%")
    job.write("é".encode()[-1:] + b"\r\ndone\n").end(Outcome.FAILED, 7)
    expect(output).to_have_text(f"{MARKUP}\n50% é\ndone")
    expect(page.locator("#log-status")).to_have_text("The log has ended.")
    expect(reason).to_have_text("It failed.")
    expect(page.locator("tbody tr").first).to_contain_text("node-1")
    expect(page.locator("main img")).to_have_count(0)

    follow(page, "worker 1")
    expect(page.locator("#log-status")).to_have_text("The task printed nothing.")


def test_a_retry_brings_a_new_log_and_the_old_one_stays_in_reach(job, page):
    job.start().write(b"first try\n")
    page.goto("/jobs/owner~train")
    expect(page.locator("#output")).to_have_text("first try")
    job.end(Outcome.FAILED, 1, retry=True).start().write(b"second try\n")
    expect(page.locator("#output")).to_have_text("second try")
    follow(page, "Earlier attempt")
    expect(page.locator("#output")).to_have_text("first try")


def test_a_long_log_opens_at_its_tail_and_downloads_whole(job, page):
    log = b"".join(b"line %d\n" % number for number in range(500_000))
    job.start().write(log).end()
    page.goto("/jobs/owner~train")
    expect(page.locator("#log-status")).to_contain_text("The log has ended. Only its end is shown")
    output = page.locator("#output")
    expect(output).to_contain_text("line 499999")
    assert len(output.text_content()) <= 200_000
    assert output.evaluate("e => e.scrollHeight - e.scrollTop - e.clientHeight") < 2

    with page.expect_download() as download:
        follow(page, "Download")
    assert download.value.suggested_filename == "train-worker-0.log"
    assert download.value.path().read_bytes() == log


def test_stopping_asks_first(job, owner, page):
    def order():
        return owner.get("/api/v2/jobs/train").json()["jobStatus"]["executionType"]

    job.start()
    page.goto("/jobs/owner~train")
    press(page, "Stop")
    press(page, "Keep it")
    assert order() == "START"
    press(page, "Stop")
    press(page, "Stop the job")
    expect(page.locator("#heading")).to_contain_text("Stopping")
    assert order() == "STOP"


def test_no_page_is_wider_than_a_phone(api, owner, page):
    name = "a_very_long_name" * 8
    owner.post("/api/v2/jobs", json=v2_job(name)).raise_for_status()
    StoredJob(api, "owner", name).start().write(b"x" * 500 + b"\n")
    page.set_viewport_size({"width": 360, "height": 700})
    for path in ("/jobs", f"/jobs/owner~{name}", f"/jobs/owner~{name}2", "/submit", "/login"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_a_failed_tasks_log_is_shown_unless_another_is_asked_for(job, owner_http):
    job.start(rank=1).end(Outcome.FAILED, 1)
    assert "Log of worker 1" in owner_http.get("/jobs/owner~train").text
    assert "Log of worker 0" in owner_http.get("/jobs/owner~train?role=worker&index=0").text


def test_many_tasks_come_in_pages(owner, owner_http):
    owner.post("/api/v2/jobs", json=v2_job(instances=30)).raise_for_status()
    second = owner_http.get("/jobs/owner~train?page=2&role=worker&index=27").text
    assert "Log of worker 27" in second
    assert (">worker 24<" in second, ">worker 25<" in second) == (False, True)


def test_faulty_addresses_get_a_page_that_says_so(job, owner_http):
    for path, status, words in (
        ("/nowhere", 404, "no page at this address"),
        ("/jobs/%2E%2E", 404, "no page at this address"),
        ("/static/1/secrets.py", 404, "no page at this address"),
        ("/jobs/owner~absent", 404, "absent"),
        ("/jobs/owner~train%3Fx", 404, "train?x"),
        ("/jobs/owner~train?index=9", 404, "no such task"),
        ("/jobs/owner~train?attempt=1", 404, "no such task or attempt"),
        ("/jobs?page=zero", 400, "page:"),
        ("/jobs?state=<asleep>", 400, "&lt;ASLEEP&gt;"),
        ("/jobs?search=%00", 400, "NUL"),
    ):
        response = owner_http.get(path)
        assert (response.status_code, words in response.text) == (status, True), path


def test_openpais_addresses_lead_to_ours(http):
    for theirs, ours in {
        "/index.html": "/jobs",
        "/job-list.html": "/jobs",
        "/view.html": "/jobs",
        "/view.html?jobName=train": "/jobs?search=train",
        "/view.html?jobName=owner~train": "/jobs/owner~train",
        "/view.html?username=owner&jobName=train": "/jobs/owner~train",
        "/job-detail.html?username=owner&jobName=a/b": "/jobs/owner~a%2Fb",
        "/submit.html": "/submit",
        "/login.html": "/login",
    }.items():
        assert http.get(theirs).headers["Location"] == ours
