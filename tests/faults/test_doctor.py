"""`paictl doctor` and `paictl support-bundle` on a real cluster, healthy and not."""

import base64
import json
import re
import tarfile
from urllib.parse import quote

import pytest

from pai_management import lab
from pai_management.config import resolve_secrets
from pai_management.progress import Progress
from tests.support import stand_in_gpus
from tests.support.lab import run_on
from tests.support.lab_clusters import Blueprint
from tests.support.planted_faults import FAULTS, Patient
from tests.support.services import copy_of, editing

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(1800)]

BLUEPRINT = Blueprint(3, services=("-n", "rest-server", "pylon", "job-firewall"))


@pytest.fixture(scope="module")
def patient(admin, machines):
    patient = Patient(admin, machines)
    patient.await_health()
    return patient


def test_a_healthy_cluster_has_no_finding_and_nothing_to_fix(patient):
    shown = patient.admin.paictl("doctor").stdout
    assert shown.splitlines()[1:] == ["", "Found nothing wrong."]
    assert patient.doctor("--fix") == {"format": 1, "findings": [], "unchecked": [], "fixed": []}


def test_only_fix_changes_anything(patient):
    name = patient.worker.name
    run_on(patient.worker, "systemctl disable --now paictl-network")
    looked = patient.admin.paictl("doctor", check=False)
    rehearsed = patient.admin.paictl("doctor", "--fix", "--dry-run", check=False)
    assert looked.returncode == rehearsed.returncode == 1
    assert f"fault: {name}: paictl-network.service is stopped." in looked.stdout
    assert f"--fix would enable paictl-network.service on {name}" in rehearsed.stdout
    assert run_on(patient.worker, "systemctl is-active paictl-network", check=False).returncode

    assert patient.admin.paictl("doctor", "--fix").stdout.endswith("Found nothing wrong.\n")


@pytest.mark.parametrize("name", FAULTS)
def test_the_cause_is_named_and_its_fix_mends_it(patient, name):
    FAULTS[name].prove(patient)


def test_a_card_that_fell_off_the_bus_is_named(patient, tmp_path):
    admin, worker = copy_of(patient.admin, tmp_path), patient.worker
    with editing(admin.folder / "cluster-configuration.yaml") as file:
        [entry] = [entry for entry in file["machine-list"] if entry["hostname"] == worker.name]
        usual = file["machine-sku"][entry["machine-type"]]
        file["machine-sku"]["two-cards"] = usual | {"gpu": {"type": "Tesla-T4", "count": 2}}
        entry["machine-type"] = "two-cards"
    folder = stand_in_gpus.FOLDER

    def faults_with(*cards):
        run_on(worker, f"cat >{folder}/cards", stdin=stand_in_gpus.cards_file(*cards))
        findings = Patient(admin, patient.machines).doctor()["findings"]
        return [(each["code"], each["where"]) for each in findings if each["severity"] == "fault"]

    run_on(
        worker,
        f"mkdir {folder}; echo 580.95.05 >{folder}/version\n"
        "ln -s /dev/zero /dev/nvidia0; ln -s /dev/zero /dev/nvidia1\n"
        "cat >/usr/bin/nvidia-smi; chmod 755 /usr/bin/nvidia-smi",
        stdin=(stand_in_gpus.PROGRAMS / "nvidia-smi").read_text(),
    )
    try:
        assert faults_with("fine", "lost") == [("gpu-lost", worker.name)]
        assert faults_with("stuck", "fine") == [("gpu-faulty", worker.name)]
        assert faults_with("fine", "fine") == []
    finally:
        run_on(worker, f"rm -r {folder} /dev/nvidia[01] /usr/bin/nvidia-smi")


@pytest.fixture(scope="module")
def secrets(patient):
    """Read from the cluster itself, and not by the code that removes them."""
    admin, found = patient.admin, set()
    kept = resolve_secrets(admin.config, None, Progress())
    found |= {kept.admin_password, kept.jwt_secret, kept.database_password}
    found |= {machine.login.password for machine in admin.config.machines}
    texts = [run_on(each, "cat /var/lib/kubelet/pki/*.key").stdout for each in patient.machines]
    texts.append(run_on(patient.master, "find /etc/kubernetes -name '*.key' | xargs cat").stdout)
    for secret in admin.get("secrets", "--all-namespaces")["items"]:
        texts += [base64.b64decode(value).decode() for value in secret.get("data", {}).values()]
    for text in texts:
        found |= set(re.findall(r"\b[0-9a-f]{64}\b", text))
        for key in re.findall(r"(?s)BEGIN [A-Z ]*PRIVATE KEY-+\n(.*?)\n-+END", text):
            found |= {line for line in key.splitlines() if len(line) == 64}
    found.add(re.search(r"client-key-data: (\S+)", admin.config.kubeconfig.read_text())[1])
    found.add(admin.kubectl("create", "token", "default").strip())
    return found


def spellings(secret):
    return secret, quote(secret, safe=""), base64.b64encode(secret.encode()).decode()


def unpack(file):
    with tarfile.open(file) as tar:
        return {
            entry.name.removeprefix("support-bundle/"): tar.extractfile(entry).read().decode()
            for entry in tar
        }


def leaks(files, secrets):
    wanted = [spelling for secret in secrets for spelling in spellings(secret)]
    return [(name, each) for name, text in files.items() for each in wanted if each in text]


def test_the_support_bundle_holds_no_secret_even_if_the_logs_do(patient, secrets, tmp_path):
    careless = "".join(f"careless {each}\n" for secret in secrets for each in spellings(secret))
    log = "/var/log/pods/pai_careless_0/main/0.log"
    run_on(patient.worker, f"install -D /dev/stdin {log}", stdin=careless)
    file = tmp_path / "support.tar.gz"
    patient.admin.paictl("support-bundle", "-o", file)
    run_on(patient.worker, "rm -rf /var/log/pods/pai_careless_0")

    files, master = unpack(file), f"machines/{patient.master.name}"
    assert len(secrets) > 100
    assert leaks(files, secrets) == []
    copied = files[f"machines/{patient.worker.name}/pods/pai_careless/main/0.log"]
    assert copied.count("careless") == 3 * len(secrets)
    assert file.stat().st_mode & 0o777 == 0o600
    assert json.loads(files["index.json"])["missing"] == []
    assert len(json.loads(files["kubernetes/nodes.json"])) == 3
    assert patient.worker.address in files["configuration/cluster-configuration.yaml"]
    assert "kubelet" in files[f"{master}/journal/kubelet.service.log"]
    database = [text for name, text in files.items() if f"{master}/pods/pai_postgresql" in name]
    assert "ready to accept connections" in "".join(database)


def test_a_small_support_bundle_comes_from_a_cluster_without_its_master(patient, secrets, tmp_path):
    noise = "/var/log/pods/pai_noisy_0/main/0.log"
    run_on(patient.worker, f"seq 1000000 | install -D /dev/stdin {noise}")
    lab.stop_machine(patient.master, Progress())
    try:
        shown = patient.admin.paictl("support-bundle", "-o", tmp_path, "--max-size", 1).stdout
    finally:
        lab.start_machine(patient.master, Progress())
        run_on(patient.worker, "rm -rf /var/log/pods/pai_noisy_0")

    [file] = tmp_path.iterdir()
    files = unpack(file)
    assert f"Left out: machines/{patient.master.name}: " in shown
    assert sum(len(text.encode()) for text in files.values()) <= 1_000_000
    assert files[f"machines/{patient.worker.name}/pods/pai_noisy/main/0.log"].endswith("1000000\n")
    assert [each["code"] for each in json.loads(files["findings.json"])["findings"]] == [
        "machine-down"
    ]
    assert leaks(files, secrets) == []
