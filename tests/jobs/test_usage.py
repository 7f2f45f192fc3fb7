from datetime import timedelta

import pytest

from pai_platform import jobs
from pai_platform.jobs import usage
from tests.support.job_texts import role

HOUR = 3600


@pytest.fixture
def platform(platform_with, monkeypatch):
    teams = {"default": {"capacity": 1}, "vision": {"capacity": 3}}
    platform = platform_with(virtual_clusters=teams)
    monkeypatch.setattr(usage, "utc_now", platform.now)
    return platform


def gpu_hours(platform, by="username", **range):
    report = jobs.usage_report(platform.database, [by], **range)
    return {row.group[by]: round(row.gpu_hours, 1) for row in report}


def test_hours_add_up_by_user_team_and_pool_and_outlive_their_job(platform):
    ended = platform.submit(role(instances=2, gpus=2), jobRetryCount=1)
    platform.submit(role(gpus=1), user="bo", defaults={"virtualCluster": "vision"}).starts()
    for code in (1, 0):
        ended.starts()
        platform.settle(after=HOUR)
        ended.exits(code)
    platform.settle(after=HOUR)
    jobs.delete_job(platform.database, platform.artifacts, "ada", "train")

    assert gpu_hours(platform) == {"ada": 8, "bo": 3}
    assert gpu_hours(platform, "virtual_cluster") == {"default": 8, "vision": 3}
    assert gpu_hours(platform, "pool") == {"default": 11}
    since, until = (platform.now() - timedelta(hours=hours) for hours in (1.5, 0.5))
    assert gpu_hours(platform, since=since, until=until) == {"ada": 2, "bo": 1}
    assert gpu_hours(platform, user="bo") == {"bo": 3}


def test_waiting_costs_nothing(platform):
    platform.submit(role(instances=2, gpus=4)).starts()
    platform.submit(role(gpus=1), name="waits")
    platform.settle(after=HOUR)
    assert gpu_hours(platform) == {"ada": 8}
    default, vision = jobs.virtual_cluster_usage(platform.database, platform.settings)
    assert (default.used.gpus, default.queued_jobs, default.active_jobs) == (8, 1, 1)
    assert (vision.guaranteed_share, vision.used.gpus) == (0.75, 0)


def test_nobody_pays_for_the_time_that_the_controller_was_away(platform):
    job = platform.submit(role(gpus=1)).starts()
    platform.settle(after=HOUR)
    (pod,) = job.pods
    pod.exits(0)
    ended = pod.manifest["status"]["containerStatuses"][0]["state"]["terminated"]
    ended["finishedAt"] = platform.now().isoformat()
    platform.settle(after=5 * HOUR)
    assert gpu_hours(platform) == {"ada": 1}


def test_for_sharing_an_hour_counts_half_after_a_week(platform):
    job = platform.submit(role(gpus=4)).starts()
    platform.settle(after=HOUR)
    job.exits()
    with platform.database.transaction() as session:
        hours = usage.decayed_gpu_hours(session, platform.now() + timedelta(days=7))
    assert hours == {("default", "ada"): pytest.approx(2, abs=0.05)}
