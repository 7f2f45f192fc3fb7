"""The routes and functions that read a real Prometheus."""

import signal
import time
from contextlib import ExitStack
from datetime import timedelta

import pytest

from pai_platform import jobs, monitoring
from pai_platform.monitoring import prometheus as client
from pai_platform.monitoring.history import time_grid
from pai_platform.settings import Monitoring
from tests.support.api_server import plain_settings, serving
from tests.support.postgres import database_url, free_port  # noqa: F401
from tests.support.prometheus import Series, running_prometheus
from tests.support.stored_jobs import StoredJob, add_machine, v2_job


def card(pod, index):
    return {"machine": "gpu1", "index": str(index), "uuid": f"GPU-{index}", "pod": pod}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    series = [
        Series("pai_machine_up", {"machine": "gpu1"}, [1]),
        Series("pai_machine_cpu_ratio", {"machine": "gpu1"}, [0.25]),
        Series("pai_machine_up", {"machine": "gone"}, [0]),
        Series("pai_task_cpu_cores", {"pod": "busy", "machine": "gpu1"}, [1.5]),
        Series("pai_gpu_utilization_ratio", card("idle", 0), [0] * 40),
        Series("pai_gpu_utilization_ratio", card("busy", 1), [0] * 20 + [0.9] + [0] * 18 + [0.5]),
        Series("pai_gpu_utilization_ratio", card("patchy", 2), [0] * 9 + [None] * 30 + [0]),
        Series("pai_gpu_healthy", card("unmeasured", 3), [0]),
    ]
    alerts = [
        {"alertname": "DiskFilling", "severity": "warning", "machine": "gpu1"},
        {"alertname": "DatabaseDown", "severity": "critical", "summary": "Why.", "fix": "How."},
    ]
    with running_prometheus(tmp_path_factory.mktemp("cluster"), series, alerts) as server:
        yield server


@pytest.fixture
def start_api(database_url, tmp_path):  # noqa: F811
    with ExitStack() as servers:
        yield lambda settings: servers.enter_context(
            serving(plain_settings(database_url, tmp_path, monitoring=settings))
        )


def test_load_and_alerts(cluster, start_api):
    admin = start_api(cluster.settings).as_user("admin")
    gone, gpu1 = admin.get("/api/v2/load").json()
    unknown = {"cpu": None, "memory": None, "disk": None}
    assert gone == {"name": "gone", "isUp": False, "gpus": [], **unknown}
    assert (gpu1["isUp"], gpu1["cpu"]) == (True, 0.25)
    cards = [(card["uuid"], card["isHealthy"], card["utilization"]) for card in gpu1["gpus"]]
    assert cards[:2] == [("GPU-0", True, 0), ("GPU-1", True, 0.5)]
    assert cards[3] == ("GPU-3", False, None)

    assert admin.get("/api/v2/load?machine=gone&machine=gpu.").json() == [gone]

    first, second = admin.get("/api/v2/alerts").json()
    assert [first[key] for key in ("name", "machine", "summary", "fix")] == [
        *("DatabaseDown", None, "Why.", "How.")
    ]
    assert (second["severity"], second["machine"]) == ("warning", "gpu1")
    assert 0 < time.time() - second["startsAt"] / 1000 < 600


def test_missing_metrics_are_not_idleness(cluster):
    prometheus = monitoring.Prometheus(cluster.settings)
    activity = monitoring.card_activity(prometheus, 600)
    assert activity.keys() == {"idle", "busy", "patchy"}
    [idle], [busy], [patchy] = activity["idle"], activity["busy"], activity["patchy"]
    assert (idle.peak, busy.peak, patchy.peak) == (0, 0.9, 0)
    assert idle.coverage > 0.9 > 0.4 > patchy.coverage
    assert monitoring.task_loads(prometheus)["busy"] == monitoring.TaskLoad(1.5, None, 0.5)


def test_a_jobs_series_are_its_own_and_keep_their_gaps(start_api, tmp_path):
    api = start_api(Monitoring())
    add_machine(api.database)
    api.as_user("owner").post("/api/v2/jobs", json=v2_job(gpus=1, instances=3)).raise_for_status()
    assert api.as_user("owner").get("/api/v2/jobs/train/metrics").json()["tasks"] == []
    StoredJob(api, "owner").start(timedelta(minutes=10)).start(timedelta(minutes=10), rank=1)
    pod = jobs.job_detail(api.database, "owner", "train").tasks[0].runs[0].pod
    series = [
        Series("pai_task_cpu_cores", {"pod": pod}, [0.5] * 10 + [None] * 10 + [1] * 20),
        Series("pai_task_cpu_cores", {"pod": f"{pod}0"}, [7] * 40),
        Series("pai_task_memory_bytes", {"pod": pod}, [100] * 20 + [900] + [100] * 19),
        Series("pai_gpu_utilization_ratio", card(pod, 5), [0.75] * 40),
        Series("pai_gpu_memory_total_bytes", card(pod, 5), [2**34] * 40),
    ]
    with running_prometheus(tmp_path, series) as server:
        owner = start_api(server.settings).as_user("owner")

        def read(**query):
            return owner.get("/api/v2/jobs/train/metrics", params=query).raise_for_status().json()

        whole, coarse, second = read(), read(points=10), read(role="worker", index=1)
        assert len(read(since=whole["times"][-5])["times"]) in (5, 6)
        assert read(until=1)["tasks"] == read(role="other")["tasks"] == []

    task = whole["tasks"][0]
    assert (whole["stepSeconds"], whole["taskCount"], task["memoryLimitBytes"]) == (15, 2, 2**29)
    assert len(task["cpuCores"]) == len(whole["times"])
    assert set(task["cpuCores"]) == {0.5, None, 1} and task["cpuCores"][14] is None
    [gpu] = task["gpus"]
    assert (gpu["index"], gpu["memoryTotalBytes"], gpu["utilization"][5]) == (5, 2**34, 0.75)
    assert len(coarse["times"]) <= 10 and 900 in coarse["tasks"][0]["memoryBytes"]
    assert [(t["index"], set(t["cpuCores"])) for t in second["tasks"]] == [(1, {None})]


@pytest.mark.parametrize("seconds", [0.2, 14, 15, 119, 4471, 86_400 * 30])
@pytest.mark.parametrize("start", [1000.5, 1500])
def test_a_grid_reaches_the_end_within_its_points(start, seconds):
    times = time_grid(start, start + seconds, 10, 15)
    assert 1 <= len(times) <= 10 and times[-1] >= start + seconds


def test_it_says_when_prometheus_is_off_or_refuses(cluster, start_api):
    off = Monitoring(url=f"http://127.0.0.1:{free_port()}", password="any")
    answer = start_api(off).as_user("admin").get("/api/v2/alerts")
    assert (answer.status_code, answer.json()["code"]) == (503, "MonitoringOffError")
    assert "paictl service start -n prometheus" in answer.json()["message"]
    with pytest.raises(monitoring.MonitoringOffError, match="service logs"):
        monitoring.machine_loads(
            monitoring.Prometheus(Monitoring(url=cluster.settings.url, password="wrong"))
        )


def test_a_hung_prometheus_is_waited_for_only_once(cluster, monkeypatch):
    prometheus = monitoring.Prometheus(cluster.settings)
    monkeypatch.setattr(client, "PATIENCE_SECONDS", 0.2)
    cluster.process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(monitoring.MonitoringOffError):
            monitoring.firing_alerts(prometheus)
    finally:
        cluster.process.send_signal(signal.SIGCONT)
    monkeypatch.undo()
    with pytest.raises(monitoring.MonitoringOffError):
        monitoring.firing_alerts(prometheus)
    later = time.monotonic() + client.PAUSE_SECONDS
    monkeypatch.setattr(client, "time", type("Clock", (), {"monotonic": lambda: later}))
    assert monitoring.firing_alerts(prometheus)
