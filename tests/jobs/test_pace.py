import pytest

from pai_platform.jobs.controller.pace import BURST_SECONDS, LONGEST_REST_SECONDS, SHARE, Pace


def test_the_passes_of_one_job_on_a_quiet_cluster_get_no_rest():
    pace = Pace(0)
    assert not any(pace.rest_after(0.02, job * 2 + n * 0.02) for job in range(50) for n in range(5))


def test_a_flood_of_news_gets_only_its_share_of_the_time():
    pace, now = Pace(0), 3600.0
    for _ in range(1000):
        now += 0.01
        now += pace.rest_after(0.01, now)
    assert now - 3600 == pytest.approx((10 - BURST_SECONDS) / SHARE, rel=0.01)


def test_a_long_pass_is_paid_for_with_one_short_rest():
    pace = Pace(0)
    assert pace.rest_after(30, 30) == pytest.approx(LONGEST_REST_SECONDS)
    assert pace.rest_after(0.01, 31) == 0
