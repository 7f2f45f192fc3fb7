"""The controller on a real Prometheus. Only the controller's clock is moved, so each reading says
the same of its window until a test gives the cards another past."""

from contextlib import ExitStack

import pytest

from pai_platform import jobs
from pai_platform.jobs import State
from pai_platform.settings import Pool
from tests.support.job_texts import role
from tests.support.prometheus import Series, running_prometheus

POLICY = {"warn_seconds": 600, "stop_seconds": 1200}
IDLE = [0, 0.02] * 15
BUSY = [*IDLE, 0.5, 0, 0]


@pytest.fixture
def platform(platform_with):
    platform = platform_with(pools={"default": {"idle_gpus": POLICY}})
    platform.kubernetes.cards["node-1"] = {"nvidia.com/gpu": "16"}
    return platform


@pytest.fixture
def measure(platform, tmp_path_factory):
    """Takes pods, each with its cards' pasts. The controller restarts, to use this Prometheus."""
    with ExitStack() as servers:

        def measure(*pods):
            series = [
                Series("pai_gpu_utilization_ratio", labels(pod, index), values)
                for pod, *cards in pods
                for index, values in enumerate(cards)
            ]
            server = servers.enter_context(running_prometheus(tmp_path_factory.mktemp("p"), series))
            restart(platform, monitoring=server.settings)
            return server

        yield measure


def labels(pod, index):
    return {"pod": pod.metadata["name"], "uuid": f"GPU-{pod.metadata['uid']}-{index}"}


def restart(platform, *, away=0, **settings):
    platform.kill_controller()
    platform.settings = platform.settings.model_copy(update=settings)
    platform.start_controller(after=away)


def wait(platform, minutes):
    for _ in range(minutes):
        platform.settle(after=60)


def idle_events(job):
    return [event.reason for event in jobs.job_events(*job.id) if "Idle" in event.reason]


def is_stopped(job):
    return all(pod.is_told_to_end for pod in job.pods)


def test_an_idle_job_is_warned_once_and_then_stopped_whole_across_a_restart(platform, measure):
    job = platform.submit({"ps": role(), "worker": role(gpus=2)}, jobRetryCount=3).starts()
    server, worker = job.pods
    measure((worker, IDLE, IDLE))
    wait(platform, 9)
    assert not job.summary.reason
    wait(platform, 2)
    warning = job.summary.reason
    assert job.summary.state == State.RUNNING and "Unless it uses them, it is stopped" in warning
    assert job.events["GpusIdle"] == warning and warning in server.announced[0]

    restart(platform, away=120)
    assert job.summary.reason == warning
    wait(platform, 6)
    assert not is_stopped(job)
    wait(platform, 3)
    assert is_stopped(job) and idle_events(job) == ["GpusIdle"] and len(server.announced) == 1
    job.exits(0)
    assert job.summary.state == State.STOPPED
    assert "pool default takes idle GPUs back" in job.summary.reason


def test_only_a_job_with_all_its_cards_measured_and_idle_is_touched(platform, measure):
    pasts = {
        "idle": (IDLE, IDLE),
        "one-works": (IDLE, BUSY),
        "one-is-silent": (IDLE,),
        "unmeasured": (),
        "gap": (IDLE, [*IDLE, *[None] * 5, 0]),
        "fell-silent": (IDLE, [*IDLE, *[None] * 5]),
    }
    made = {name: platform.submit(role(gpus=2), name=name).starts() for name in pasts}
    made["no-cards"] = platform.submit(name="no-cards").starts()
    measure(*((made[name].pods[0], *cards) for name, cards in pasts.items()))
    wait(platform, 22)
    assert [name for name, job in made.items() if idle_events(job) or is_stopped(job)] == ["idle"]


def test_waiting_for_an_image_or_for_peers_is_not_idleness(platform, measure):
    gang = platform.submit(role(gpus=1, instances=2), name="gang")
    gang.pods[0].runs()
    loose = platform.submit(role(gpus=10, instances=2), name="loose", gang=False).starts()
    assert len(loose.pods) == 1
    measure(*((pod, IDLE) for pod in gang.pods), (loose.pods[0], *[IDLE] * 10))
    wait(platform, 12)
    gang.starts()
    wait(platform, 9)
    assert not idle_events(gang)
    wait(platform, 2)
    assert idle_events(gang) and not idle_events(loose)


@pytest.mark.parametrize("change", ["work", "prometheus down", "controller away", "no policy"])
def test_work_or_doubt_lifts_the_warning(platform, measure, change):
    job = platform.submit(role(gpus=1)).starts()
    prometheus = measure((job.pods[0], IDLE))
    wait(platform, 18)
    assert job.summary.reason
    if change == "work":
        measure((job.pods[0], BUSY))
        assert "at work again" in job.events["IdleWarningLifted"]
    elif change == "prometheus down":
        prometheus.process.kill()
        prometheus.process.wait()
        wait(platform, 20)
    elif change == "controller away":
        restart(platform, away=3600)
        wait(platform, 3)
    else:
        restart(platform, pools={"default": Pool()})
        wait(platform, 20)
    assert idle_events(job) == ["GpusIdle", "IdleWarningLifted"]
    assert (job.summary.state, job.summary.reason) == (State.RUNNING, "") and not is_stopped(job)


def test_a_pool_may_only_warn_and_a_stricter_policy_still_warns_first(platform, measure):
    def with_policy(**policy):
        restart(platform, pools={"default": Pool(idle_gpus=policy)})

    with_policy(warn_seconds=3600)
    job = platform.submit(role(gpus=1)).starts()
    measure((job.pods[0], IDLE))
    wait(platform, 30)
    with_policy(**POLICY)
    wait(platform, 8)
    assert idle_events(job) == ["GpusIdle"] and not is_stopped(job)
    with_policy(warn_seconds=600)
    wait(platform, 20)
    assert "please stop it" in job.summary.reason and not is_stopped(job)
