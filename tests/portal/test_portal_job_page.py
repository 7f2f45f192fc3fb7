"""A job's page."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from pai_platform.jobs import Outcome, submission
from pai_platform.jobs.tasks import pod_name
from tests.support.browser import confirm, press, review
from tests.support.prometheus import Series, running_prometheus
from tests.support.stored_jobs import StoredJob, add_machine, long_log, v2_job

KEY = "0123456789abcdef"
MARKUP = "<img src=x onerror=alert(1)> & </pre>"


@pytest.fixture
def job(api, owner):
    owner.post("/api/v2/jobs", json=v2_job(instances=2)).raise_for_status()
    return StoredJob(api, "owner")


def follow(page, name):
    page.get_by_role("main").get_by_role("link", name=name, exact=True).click()


def test_the_page_follows_a_job_from_the_queue_through_a_retry_to_its_deletion(job, owner, page):
    job.wait(f"It needs 8 GPUs. {MARKUP}", 3)
    page.goto("/jobs/owner~train")
    reason, output = page.locator("#reason"), page.locator("#output")
    expect(reason).to_have_text(f"Number 3 in the queue. It needs 8 GPUs. {MARKUP}")
    review(page, "job-waiting")

    job.start().write(f"{MARKUP}\n\x1b[32m10%\x1b[0m\r".encode() + "50% é".encode()[:-1])
    expect(output).to_have_text(f"{MARKUP}\n50%")
    job.write("é".encode()[-1:] + b"\r\ndone\n")
    expect(output).to_have_text(f"{MARKUP}\n50% é\ndone")
    expect(page.locator("main img")).to_have_count(0)

    job.end(Outcome.FAILED, 7, retry=True).start().write(b"second try\n")
    expect(output).to_have_text("second try")
    follow(page, "Earlier attempt")
    expect(page.locator("#log-status")).to_have_text("The log has ended.")
    expect(page.locator("tbody tr").first).to_contain_text("Failed")
    expect(output).to_contain_text("done")
    follow(page, "worker 1")
    expect(page.locator("#log-status")).to_have_text("Nothing was printed.")

    follow(page, "Charts")
    expect(page.locator(".unavailable")).to_contain_text("prometheus", ignore_case=True)
    review(page, "job-charts-off")
    follow(page, "Job file")
    expect(page.get_by_role("region", name="Job file")).to_contain_text("echo hello")
    review(page, "job-file")

    follow(page, "Timeline")
    press(page, "Stop")
    press(page, "Cancel")
    assert owner.get("/api/v2/jobs/train").json()["jobStatus"]["executionType"] == "START"
    press(page, "Stop")
    confirm(page)
    expect(page.locator("#heading")).to_contain_text("Stopping")
    expect(page.locator("tbody th")).to_contain_text(["Attempt 2", "It failed."])
    expect(page.locator(".timeline li").first).to_contain_text("owner")
    review(page, "job-timeline")

    job.end(Outcome.STOPPED)
    press(page, "Delete")
    confirm(page)
    expect(page.locator("#done")).to_have_text("train is deleted.")
    assert owner.get("/api/v2/jobs").json() == []


def test_a_long_log_opens_at_its_tail_and_all_of_it_is_in_reach(job, page):
    log = f"first\nA Needle é {MARKUP}\n".encode() + long_log(8_000_000)
    job.start().write(log).end()
    page.goto("/jobs/owner~train")
    output, matches = page.locator("#output"), page.locator("#log-matches li")
    expect(page.locator("#log-status")).to_have_text("The log has ended. Only its end is shown.")
    expect(output).to_contain_text("step 000124999")
    assert len(output.text_content()) <= 200_000
    assert output.evaluate("e => e.scrollHeight - e.scrollTop - e.clientHeight") < 2

    def find(text):
        page.get_by_label("Search the whole log").fill(text)
        press(page, "Find")

    find("needle É".lower())
    expect(matches).to_have_text([f"2A Needle é {MARKUP}"])
    find("STEP 000060")
    expect(matches).to_have_count(100)
    press(page, "Find more")
    matches.nth(150).click()
    expect(output.locator("mark")).to_contain_text("step 000060150 loss")
    review(page, "job-log-search")
    page.reload()
    expect(output.locator("mark")).to_contain_text("step 000060150 loss")

    press(page, "Start")
    expect(output).to_contain_text("first")
    press(page, "Later")
    expect(page.locator("#log-status")).to_have_text("Bytes 100,000 to 200,000 of the log.")
    assert output.text_content() == log[100_000:200_000].decode()
    press(page, "End")
    expect(output).to_contain_text("step 000124999")

    with page.expect_download() as download:
        follow(page, "Download")
    assert download.value.suggested_filename == "train-worker-0.log"
    assert download.value.path().read_bytes() == log


def test_the_log_shown_is_a_failed_tasks_unless_another_is_asked_for(api, owner, owner_http):
    owner.post("/api/v2/jobs", json=v2_job(instances=30)).raise_for_status()
    StoredJob(api, "owner").start(rank=1).end(Outcome.FAILED, 1)
    assert "Log of worker 1<" in owner_http.get("/jobs/owner~train").text
    last = owner_http.get("/jobs/owner~train?page=3&role=worker&index=27").text
    assert "Log of worker 27" in last
    assert (">worker 19<" in last, ">worker 20<" in last) == (False, True)

    for path, words in (
        ("/jobs/%2E%2E", "no page at this address"),
        ("/jobs/owner~absent/timeline", "absent"),
        ("/jobs/owner~train%3Fx", "train?x"),
        ("/jobs/owner~train?index=30", "no such task"),
        ("/jobs/owner~train?retry=1", "no such task"),
        ("/jobs/owner~train?attempt=1", "no attempt 1"),
    ):
        response = owner_http.get(path)
        assert (response.status_code, words in response.text) == (404, True), path


class TestWithPrometheus:
    @pytest.fixture
    def changes(self, tmp_path, monkeypatch):
        """The series must be there before the job is, so its key is chosen for it."""
        monkeypatch.setattr(submission, "secrets", SimpleNamespace(token_hex=lambda _: KEY))
        pod = {"pod": pod_name(KEY, 0, 0, 0), "machine": "node-1"}
        card = pod | {"index": "3", "uuid": "GPU-1"}
        series = [
            Series("pai_task_cpu_cores", pod, [0.2, 0.9, 0.7, 0.8] * 10),
            Series("pai_task_memory_bytes", pod, [step * 10**7 for step in range(40)]),
            Series("pai_gpu_utilization_ratio", card, [0.5, 0.75] * 20),
        ]
        with running_prometheus(tmp_path, series) as server:
            yield {"monitoring": server.settings}

    def test_the_charts_show_what_was_measured_and_no_more(self, api, owner, owner_http, page):
        add_machine(api.database)
        owner.post("/api/v2/jobs", json=v2_job(gpus=1)).raise_for_status()
        StoredJob(api, "owner").start(ago=timedelta(minutes=10))
        page.goto("/jobs/owner~train/charts")
        expect(page.locator("figure.chart[data-state=ready]")).to_have_count(3)
        expect(page.locator("figure.chart[data-state=empty]")).to_contain_text("GPU memory")
        review(page, "job-charts")

        def series(chart):
            found = owner_http.get(f"/jobs/owner~train/charts/{chart}").json()["series"]
            return {each["name"]: max(filter(None, each["y"])) for each in found}

        assert series("gpu") == {"worker 0 · node-1 GPU 3": 75}
        assert series("cpu") == {"worker 0": 0.9, "Limit": 1}
