import pytest
from sqlalchemy import insert

from pai_platform import jobs
from pai_platform.store import utc_now
from pai_platform.store.job_tables import JobRow
from tests.support.stored_jobs import StoredJob, v2_job

JOBS = "/api/v2/jobs"


def names(client, path=JOBS, **query):
    return [job["name"] for job in client.get(path, params=query).raise_for_status().json()]


def store_finished_jobs(api, numbers):
    now = utc_now()
    shared = {"username": "owner", "origin": "openpai-v2", "virtual_cluster": "default"}
    shared |= {"pool": "default", "priority": 50, "role_count": 1, "task_count": 1, "gpu_count": 0}
    shared |= {"state": "succeeded", "submitted_at": now, "completed_at": now}
    with api.database.transaction() as session:
        rows = [{**shared, "key": f"key-{n}", "name": f"trial-{n}"} for n in numbers]
        session.execute(insert(JobRow), rows)


def test_filters_and_orders(api, owner, admin):
    urgent = {"hivedScheduler": {"jobPriorityClass": "prod"}}
    owner.post(JOBS, json=v2_job("beta", gpus=2, extras=urgent)).raise_for_status()
    owner.post(JOBS, json=v2_job("Alpha_1"))
    admin.post(JOBS, json=v2_job("gamma", gpus=1, defaults={"virtualCluster": "vision"}))
    owner.put(f"{JOBS}/owner~beta/tag", json={"value": "keep"})
    StoredJob(api, "owner", "Alpha_1").start()

    assert names(admin) == ["gamma", "Alpha_1", "beta"]
    assert names(admin, username="owner, nobody") == ["Alpha_1", "beta"]
    assert names(admin, "/api/v1/user/admin/jobs") == ["gamma"]
    assert names(admin, vc="vision") == ["gamma"]
    assert names(admin, state="running,FAILED") == ["Alpha_1"]
    assert names(admin, state="UNKNOWN") == []
    assert names(admin, keyword="ALPH") == names(admin, keyword="_") == ["Alpha_1"]
    assert names(admin, keyword="%' OR 1=1 --") == []
    assert names(admin, tagsContain="keep") == names(admin, jobPriority="prod") == ["beta"]
    assert names(admin, tagsNotContain="keep") == ["gamma", "Alpha_1"]
    assert names(admin, order="totalGpuNumber,DESC") == ["beta", "gamma", "Alpha_1"]
    assert names(admin, order="submissionTime,asc") == ["beta", "Alpha_1", "gamma"]


def test_users_see_and_count_only_their_own_jobs(api, owner):
    owner.post(JOBS, json=v2_job())
    other = api.as_user("other")
    other.post(JOBS, json=v2_job("mine"))
    for path in (JOBS, "/api/v1/jobs"):
        assert names(other, path) == names(other, path, username="owner,other") == ["mine"]
        assert names(other, path, username="owner") == names(other, path, keyword="owner") == []
    assert names(other, "/api/v1/user/owner/jobs") == []
    page = other.get(JOBS, params={"username": "owner", "withTotalCount": "true"})
    assert page.json() == {"totalCount": 0, "data": []}


def test_thousands_of_jobs_page_without_gap_or_repeat(api, owner):
    store_finished_jobs(api, range(2500))
    newest_first = [f"trial-{n}" for n in reversed(range(2500))]
    assert names(owner, limit=10**9) == newest_first
    assert names(owner, offset=900, limit=1200) == newest_first[900:2100]
    assert names(owner, order="state,DESC", offset=500, limit=2000) == newest_first[500:]
    page = owner.get(
        JOBS, params={"keyword": "trial-24", "limit": 5, "withTotalCount": True}
    ).json()
    assert (page["totalCount"], len(page["data"])) == (111, 5)
    for offset in (2490, 3000):
        query = {"offset": offset, "limit": 100, "withTotalCount": True}
        assert owner.get(JOBS, params=query).json()["totalCount"] == 2500

    owner.delete(f"{JOBS}/trial-2498").raise_for_status()
    assert names(owner, limit=2) == ["trial-2499", "trial-2497"]


def test_a_submission_during_a_long_page_repeats_no_job(api, owner, monkeypatch):
    store_finished_jobs(api, range(1500))
    list_jobs = jobs.list_jobs

    def list_then_submit(database, query):
        found = list_jobs(database, query)
        store_finished_jobs(api, [9000 + query.offset])
        return found

    monkeypatch.setattr(jobs, "list_jobs", list_then_submit)
    assert names(owner) == [f"trial-{n}" for n in reversed(range(1500))]


@pytest.mark.parametrize(
    ("query", "hint"),
    [("state=DONE", "SUCCEEDED"), ("order=age,ASC", "submissionTime"), ("offset=-1", "offset")],
)
def test_a_bad_filter_is_refused_with_what_would_work(owner, query, hint):
    response = owner.get(f"{JOBS}?{query}")
    assert response.status_code == 400
    assert hint in response.json()["message"]
