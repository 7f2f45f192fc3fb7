"""The alerts and the recorded series, as the service renders them, in the real promtool."""

import json
import subprocess

import pytest
import yaml

from tests.support.services import make_configuration, rendered, secret_files

DAY = 86_400
M = 'machine="gpu1"'
DISK = f'{M},mountpoint="/data"'
CARD = f'{M},index="0",uuid="GPU-1",model="T4"'
OWNER = 'username="ada",job_name="train",role_name="worker",task_index="1",virtual_cluster="lab"'
TASK = f'{M},pod="job-1",namespace="pai-jobs",container="task"'


def steady(value):
    return f"{value}+0x200"


def machine(exporter, kubelet, name="gpu1"):
    return {
        f'up{{job="node-exporter",machine="{name}"}}': exporter,
        f'up{{job="kubelet",machine="{name}"}}': kubelet,
    }


def disk(free, readonly=None, error=None):
    """Of 1000 bytes."""
    return {
        f"node_filesystem_size_bytes{{{DISK}}}": steady(1000),
        f"node_filesystem_free_bytes{{{DISK}}}": free,
        f"node_filesystem_avail_bytes{{{DISK}}}": free,
        f"node_filesystem_readonly{{{DISK}}}": readonly or steady(0),
        f"node_filesystem_device_error{{{DISK}}}": error or steady(0),
    }


def raid(active):
    return {
        f'node_md_disks_required{{{M},device="md0"}}': steady(2),
        f'node_md_disks{{{M},device="md0",state="active"}}': steady(active),
    }


def plugin(is_alive=True):
    return {
        f"node_time_seconds{{{M}}}": "0+15x200",
        f'node_textfile_mtime_seconds{{{M},file="/cards/gpus.prom"}}': f"0+{15 * is_alive}x200",
    }


def certificate(name, days):
    return {f'pai_certificate_end_timestamp_seconds{{certificate="{name}"}}': steady(days * DAY)}


def last_test(at):
    return {
        "pai_end_to_end_test_timestamp_seconds": at,
        "pai_end_to_end_test_interval_seconds": steady(600),
    }


def last_backup(at):
    return {"pai_backup_timestamp_seconds": at, "pai_backup_interval_seconds": steady(600)}


UP, DOWN = steady(1), steady(0)
FAULT = {f'device_plugin_gpu_fault{{{CARD},fault="It is lost."}}': UP}
FAILED_SENDS = 'alertmanager_notifications_failed_total{integration="email"}'

# What happens in 45 minutes, and what then fires. Nothing else may.
CASES = {
    "all is well": (
        machine(UP, UP) | disk(steady(500)) | raid(2) | plugin() | last_test("0+15x200")
        | certificate("gateway", 31) | certificate("kubernetes", 300)
        | {f"device_plugin_gpu_temperature_celsius{{{CARD}}}": steady(83), FAILED_SENDS: steady(3)}
        | {"pai_end_to_end_test_passed": UP, "pai_database_up": UP, 'up{job="rest-server"}': UP},
        {},
    ),
    "a machine is off": (machine(DOWN, DOWN), {"MachineDown": "gpu1 does not answer"}),
    "a machine missed two scrapes": (machine("1+0x178 0 0", "1+0x178 0 0"), {}),
    "kubelet is dead": (machine(UP, DOWN), {"KubeletDown": "gpu1 is up, but its kubelet"}),
    "one exporter is dead": (
        machine(DOWN, UP) | machine(UP, UP, "gpu2"), {"NodeExporterDown": "answer on gpu1"},
    ),
    "the exporters were turned off": (machine(DOWN, UP) | machine(DOWN, UP, "gpu2"), {}),
    "a disk is at 85%": (disk(steady(150)), {"DiskFilling": "/data on gpu1 is filling up: 85%"}),
    "a disk fills fast": (disk("480-1x200"), {"DiskFilling": "is filling up: 70%"}),
    "a disk rests at 70%": (disk(steady(300)), {}),
    "most of a disk is reserved": (
        disk(steady(900)) | {f"node_filesystem_avail_bytes{{{DISK}}}": steady(50)}, {},
    ),
    "a disk is at 95%": (disk(steady(50)), {"DiskFull": "/data on gpu1 is nearly full: 95%"}),
    "a disk turned read-only": (
        disk(steady(500), readonly="0+0x10 1+0x200"), {"DiskFailing": "/data on gpu1 has turned"},
    ),
    "a disk began to give errors": (
        disk(steady(500), error="0+0x10 1+0x200"), {"DiskFailing": "/data on gpu1 has turned"},
    ),
    "a full disk was mounted read-only": (disk(steady(0), readonly=UP), {}),
    "a RAID lost a disk": (raid(1), {"DiskFailing": "The RAID md0 on gpu1"}),
    "a card is lost": (plugin() | FAULT, {"GpuFaulty": "0 of gpu1 takes no jobs. It is lost."}),
    "a dead plugin left a fault behind": (plugin(is_alive=False) | FAULT, {}),
    "a card is hot": (
        plugin() | {f"device_plugin_gpu_temperature_celsius{{{CARD}}}": steady(93)},
        {"GpuHot": "Card 0 of gpu1 is at 93 °C"},
    ),
    "Kubernetes' certificate ends": (
        certificate("kubernetes", 20), {"CertificateEnding": "certificates have 20 days"},
    ),
    "the gateway's certificate ends": (
        certificate("gateway", 5), {"CertificateEnding": "The gateway's certificate has 5 days"},
    ),
    "the test failed": ({"pai_end_to_end_test_passed": DOWN}, {"EndToEndTestFailed": "has failed"}),
    "the test failed and passed again": ({"pai_end_to_end_test_passed": "0+0x170 1+0x30"}, {}),
    "the test stopped running": (last_test(steady(0)), {"EndToEndTestMissing": "for 45m"}),
    "backups succeed": (last_backup("0+15x200") | {"pai_backup_passed": UP}, {}),
    "a backup keeps failing": ({"pai_backup_passed": DOWN}, {"BackupFailed": "has failed"}),
    "a backup has just failed": ({"pai_backup_passed": "1+0x170 0+0x30"}, {}),
    "backups have stopped": (last_backup(steady(0)), {"BackupOverdue": "for 45m"}),
    "the REST server is down": ({'up{job="rest-server"}': DOWN}, {"RestServerDown": "sign in"}),
    "the database is down": ({"pai_database_up": DOWN}, {"DatabaseDown": "no job can start"}),
    "mail fails": ({FAILED_SENDS: "0+1x200"}, {"AlertsNotSent": "do not reach"}),
    "Alertmanager is down": ({'up{job="alert-manager"}': DOWN}, {"AlertsNotSent": "do not reach"}),
}  # fmt: skip


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rules")
    files = secret_files(rendered(make_configuration(folder), "prometheus"), "prometheus")
    for name in ("series.json", "alerts.yaml"):
        (folder / name).write_text(files[name])
    return folder


def promtool(rules, series, **checks):
    """Its complaints."""
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    unit = {
        "rule_files": ["series.json", "alerts.yaml"],
        "evaluation_interval": "15s",
        # Left to itself, promtool takes the groups in another order each time.
        "group_eval_order": ["machines", "tasks", "cards", "disks", "platform"],
        "tests": [{"interval": "15s", "input_series": inputs, **checks}],
    }
    (rules / "unit.json").write_text(json.dumps(unit))
    command = ["promtool", "test", "rules", "unit.json"]
    done = subprocess.run(command, cwd=rules, capture_output=True, text=True)
    return done.stdout + done.stderr if done.returncode else ""


def gives(query, samples, at="45m"):
    expected = [{"labels": labels, "value": value} for labels, value in samples.items()]
    return {"expr": query, "eval_time": at, "exp_samples": expected}


@pytest.mark.parametrize(("series", "firing"), CASES.values(), ids=CASES)
def test_alerts(rules, series, firing):
    names = {f'{{alertname="{name}"}}': 1 for name in firing}
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    # Told to expect none, promtool prints each alert as an admin would get it.
    unexpected = [{"alertname": name, "eval_time": "45m"} for name in firing]
    shown = promtool(
        rules, series, promql_expr_test=[gives(query, names)], alert_rule_test=unexpected
    )
    assert "expr:" not in shown and bool(shown) == bool(firing), shown
    assert all(summary in shown for summary in firing.values()), shown
    assert "{{" not in shown and "<error" not in shown


def test_every_alert_is_tried_above_and_has_a_cause_and_a_fix(rules):
    groups = yaml.safe_load((rules / "alerts.yaml").read_text())["groups"]
    alerts = [rule for group in groups for rule in group["rules"]]
    assert {rule["alert"] for rule in alerts} == {n for _, firing in CASES.values() for n in firing}
    assert all(rule["annotations"].keys() == {"summary", "fix"} for rule in alerts)
    command = ["promtool", "check", "rules", "--lint-fatal", "series.json", "alerts.yaml"]
    subprocess.run(command, cwd=rules, check=True, capture_output=True)


def test_a_tasks_use_names_its_job_and_ends_with_it(rules):
    series = {
        f"container_cpu_usage_seconds_total{{{TASK}}}": "0+30x40",
        f"container_memory_working_set_bytes{{{TASK}}}": "512+0x40",
        f'container_memory_working_set_bytes{{{M},pod="db",namespace="pai",container="db"}}': UP,
        # It is known a little late, and then the REST server is stopped.
        f'pai_task_info{{pod="job-1",{OWNER}}}': "_x4 1+0x10 stale",
    }
    named = f'{{{M},pod="job-1",{OWNER}}}'
    checks = [
        gives("pai_task_cpu_cores + 0", {f'{{{M},pod="job-1"}}': 2}, at="30s"),
        gives("pai_task_cpu_cores + 0", {named: 2}, at="9m"),
        gives("pai_task_memory_bytes + 0", {named: 512}, at="9m"),
        gives("pai_task_cpu_cores or pai_task_memory_bytes", {}, at="11m30s"),
    ]
    assert promtool(rules, series, promql_expr_test=checks) == ""


@pytest.mark.parametrize("is_alive", [True, False])
def test_a_card_names_its_job_and_a_dead_plugins_last_zero_is_not_idleness(rules, is_alive):
    held, free = f'{CARD},pod="job-1"', f'{M},index="1",uuid="GPU-2",model="T4"'
    series = plugin(is_alive) | {
        f"device_plugin_gpu_utilization_ratio{{{held}}}": steady(0),
        f"device_plugin_gpu_utilization_ratio{{{free}}}": steady(0),
        f'pai_task_info{{pod="job-1",{OWNER}}}': UP,
    }
    samples = {f"{{{held},{OWNER}}}": 0, f"{{{free}}}": 0} if is_alive else {}
    check = gives("pai_gpu_utilization_ratio + 0", samples, at="1m")
    assert promtool(rules, series, promql_expr_test=[check]) == ""
