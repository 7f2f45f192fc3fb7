"""The job list."""

from playwright.sync_api import expect

from pai_platform.jobs import Outcome
from tests.support.browser import confirm, press, review
from tests.support.stored_jobs import StoredJob, v2_job

MARKUP = "<img src=x onerror=alert(1)> & </pre>"


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def submit(api, client, name, user="owner"):
    client.post("/api/v2/jobs", json=v2_job(name)).raise_for_status()
    return StoredJob(api, user, name)


def states(client):
    return {job["name"]: job["state"] for job in client.get("/api/v2/jobs").json()}


def test_the_list_fills_by_itself_and_is_paged_filtered_sorted_and_searched(api, owner, page):
    page.goto("/jobs")
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    review(page, "jobs-empty")
    jobs = [submit(api, owner, f"job-{number:02}") for number in range(27)]
    jobs[3].start()
    jobs[24].start().end()
    jobs[25].start().end(Outcome.FAILED, 1)
    jobs[26].wait(MARKUP, 1)
    names = page.locator("tbody th a")
    expect(page.get_by_text("1\N{EN DASH}25 of 27")).to_be_visible()
    expect(page.locator("tbody small").first).to_have_text(MARKUP)
    review(page, "jobs-full")

    follow(page, "Job")
    expect(names.first).to_have_text("job-00")
    follow(page, "Next")
    expect(names).to_have_text(["job-25", "job-26"])
    follow(page, "Job")
    expect(page.locator("[aria-sort=descending]")).to_have_text("Job")
    follow(page, "Running")
    expect(names).to_have_text(["job-03"])

    page.get_by_label("Search jobs").fill(" JOB-26 ")
    press(page, "Search")
    expect(page.get_by_text("No job matches")).to_be_visible()
    follow(page, "All")
    expect(names).to_have_text(["job-26"])
    expect(page.get_by_role("link", name="Clone")).to_have_attribute(
        "href", "/submit?clone=owner~job-26"
    )

    page.goto("/jobs?page=9")
    expect(names).to_have_text(["job-01", "job-00"])


def test_jobs_are_stopped_and_deleted_alone_or_together(api, owner, page):
    first, second = submit(api, owner, "first"), submit(api, owner, "second").start()
    submit(api, owner, "a_very_long_name" * 8).start().end()
    page.goto("/jobs?search=r")

    # A refresh keeps the ticks, the focus and what is being typed.
    page.get_by_label("Search jobs").fill("half a wor")
    page.get_by_label("Select first").check()
    first.start()
    expect(page.get_by_role("row", name="first")).to_contain_text("Running")
    expect(page.get_by_label("Select first")).to_be_checked()
    expect(page.get_by_label("Select first")).to_be_focused()
    expect(page.get_by_label("Search jobs")).to_have_value("half a wor")

    stop_second = page.get_by_role("row", name="second").get_by_role("button", name="Stop")
    stop_second.click()
    press(page, "Cancel")
    assert states(owner)["second"] == "RUNNING"
    stop_second.click()
    confirm(page)
    expect(page.locator("#done")).to_have_text("1 job is told to stop.")
    assert (states(owner)["first"], states(owner)["second"]) == ("RUNNING", "STOPPING")
    assert page.url.endswith("/jobs?search=r")

    second.end()
    page.reload()
    expect(page.locator("#done")).to_have_count(0)
    page.get_by_label("Select all on this page").check()
    selection = page.get_by_role("form", name="Selected jobs")
    expect(selection).to_contain_text("3 jobs selected")
    selection.get_by_role("button", name="Delete").click()
    review(page, "jobs-question")
    confirm(page)
    expect(page.locator("#done")).to_contain_text("2 jobs are deleted. 1 is left as it was: Job")
    assert states(owner) == {"first": "RUNNING"}


def test_an_admin_narrows_the_list_and_a_user_cannot_reach_past_their_own(
    api, admin, owner_http, admin_http
):
    submit(api, api.as_user("colleague"), "theirs", "colleague")
    submit(api, admin, "ours", "admin")
    for query, wanted in {"": 2, "user=colleague": 1, "vc=default": 2, "vc=vision": 0}.items():
        assert admin_http.get(f"/jobs?{query}").text.count('class="job-name"') == wanted

    owner_http.post("/jobs", data={"action": "stop", "job": "colleague~theirs"})
    assert "1 is left as it was" in owner_http.get("/jobs", headers={"Accept": "text/html"}).text
    assert states(admin)["theirs"] == "WAITING"
    many = [f"owner~{number}" for number in range(101)]
    for action, jobs in (("stop", []), ("stop", [".."]), ("eat", ["a~b"]), ("delete", many)):
        assert owner_http.post("/jobs", data={"action": action, "job": jobs}).status_code == 400


def test_faulty_addresses_get_a_page_that_says_so(owner_http):
    for path, status, words in (
        ("/nowhere", 404, "no page at this address"),
        ("/nowhere.html", 404, "no page at this address"),
        ("/static/1/secrets.py", 404, "no page at this address"),
        ("/static/1/%2E%2E/assets.py", 404, "no page at this address"),
        ("/jobs?page=zero", 400, "page:"),
        ("/jobs?order=--name", 400, "order:"),
        ("/jobs?state=<asleep>", 400, "&lt;ASLEEP&gt;"),
        ("/jobs?search=%00", 400, "NUL"),
    ):
        response = owner_http.get(path)
        assert (response.status_code, words in response.text) == (status, True), path
    as_json = owner_http.get("/nowhere", headers={"Accept": "application/json"}).json()
    assert as_json["message"] == "There is no page at this address."


def test_openpais_addresses_lead_to_pages_of_ours(api, owner, admin_http):
    submit(api, owner, "train")
    for theirs, ours in {
        "/index.html": "/",
        "/home.html": "/",
        "/login.html": "/login",
        "/job-list.html?vcName=vision": "/jobs?vc=vision",
        "/view.html": "/jobs",
        "/view.html?jobName=train": "/jobs?search=train",
        "/view.html?jobName=owner~train": "/jobs/owner~train",
        "/job-detail.html?username=owner&jobName=train": "/jobs/owner~train",
        "/job-event.html?userName=owner&jobName=train": "/jobs/owner~train/timeline",
        "/task-attempt.html?username=owner&jobName=train": "/jobs/owner~train/timeline",
        "/job-transfer.html?userName=owner&jobName=train": "/jobs/owner~train/file",
        "/submit.html": "/submit",
        "/submit_v1.html?op=resubmit&user=owner&jobname=train": "/submit?clone=owner~train",
        "/register.html": "/new-user",
        "/batch-register.html": "/import-users",
        "/user-view.html": "/users",
        "/change-password.html": "/profile",
        "/user-profile.html": "/profile",
        "/virtual-clusters.html": "/virtual-clusters",
        "/dashboard.html": "/cluster",
        "/cluster-view/hardware.html": "/cluster",
        "/cluster-view/hardware/detail.html?instance=10.0.0.1:9100": "/cluster?search=10.0.0.1",
        "/cluster-view/services.html": "/kubernetes-dashboard/services",
        "/cluster-view/k8s.html": "/kubernetes-dashboard/",
        "/docs.html": "/install",
    }.items():
        assert admin_http.get(theirs).headers["Location"] == ours
        assert admin_http.get(ours).status_code in (200, 303), ours
    odd = admin_http.get("/job-detail.html?username=owner&jobName=a/b")
    assert odd.headers["Location"] == "/jobs/owner~a%2Fb"
