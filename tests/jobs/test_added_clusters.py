"""A running controller heeds the virtual clusters that admins add and change."""

from pai_platform.accounts import virtual_clusters
from pai_platform.accounts.virtual_clusters import Changes
from pai_platform.settings import Settings
from tests.support.job_texts import role


def put_course(platform, **changes):
    configured = Settings(token_secret="of the tests")
    virtual_clusters.put(platform.database, configured, "course", Changes(**changes), create=True)
    # Only the REST server's view. The controller keeps what it was started with.
    with platform.database.transaction() as session:
        platform.settings = virtual_clusters.with_added(session, configured)


def submit(platform, name, team):
    return platform.submit(role(gpus=4), name=name, defaults={"virtualCluster": team}).starts()


def test_a_limit_holds_until_it_is_raised(platform):
    put_course(platform, max_capacity=50)
    first, second = (submit(platform, name, "course") for name in "ab")
    assert first.pods and not second.pods
    put_course(platform, max_capacity=100)
    platform.settle()
    assert second.pods


def test_a_guarantee_is_taken_back_from_the_configured_team(platform):
    running = [submit(platform, name, "default") for name in "ab"]
    put_course(platform, capacity=50)
    submit(platform, "c", "course")
    assert sum(any("Preempt" in reason for reason in job.events) for job in running) == 1
