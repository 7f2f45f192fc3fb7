"""Certificates that near their end, and ones that are past it."""

import base64
import json
import re
import socket
import ssl
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial

import pytest
import yaml
from cryptography import x509

from pai_management.lab import restart_machine
from pai_management.progress import Progress
from tests.support.admin import eventually
from tests.support.faults import kill_at
from tests.support.lab import run_on
from tests.support.lab_clusters import Blueprint
from tests.support.moments import Moment
from tests.support.services import editing
from tests.support.short_certificates import PKI, shorten_certificates

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(1800)]

BLUEPRINT = Blueprint(machines=2, services=None)

TIMER, UNIT = "paictl-certificates.timer", "paictl-certificates.service"
COMPONENTS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")


@pytest.fixture(scope="module")
def masters(admin, machines):
    addresses = {master.address for master in admin.config.masters}
    return [machine for machine in machines if machine.address in addresses]


def check(admin):
    done = admin.paictl("cluster", "certs", "check", "--json", check=False)
    report, end = json.JSONDecoder().raw_decode(done.stdout)
    return done.returncode, report, done.stdout[end:]


def states_on_machines(report):
    leaves = (c for c in report["certificates"] if c["kind"] in ("control-plane", "kubelet"))
    return {each["state"] for each in leaves}


def days_served(machine, port):
    """TLS 1.3 shows the server's certificate before etcd misses the client's."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with (
        suppress(OSError),
        socket.create_connection((machine.address, port), timeout=10) as plain,
        context.wrap_socket(plain) as tls,
    ):
        return days_left(x509.load_der_x509_certificate(tls.getpeercert(binary_form=True)))
    return None


def days_left(certificate):
    return (certificate.not_valid_after_utc - datetime.now(UTC)).days


def days_in_kubeconfig(text):
    encoded = yaml.safe_load(text)["users"][0]["user"]["client-certificate-data"]
    return days_left(x509.load_pem_x509_certificate(base64.b64decode(encoded)))


def processes(machine, names=COMPONENTS):
    """A process's name has 15 characters at most."""
    listing = run_on(machine, "ps -eo pid=,comm=").stdout
    return {name: re.findall(rf"(\d+) {name[:15]}$", listing, re.MULTILINE) for name in names}


def timer_has_renewed(machine):
    assert run_on(machine, f"systemctl is-failed {UNIT}", check=False).returncode, journal(machine)
    return f"Renewed the certificates of {machine.name}." in journal(machine)


def journal(machine):
    return run_on(machine, f"journalctl -b -u {UNIT} -o cat").stdout


def assert_all_serve_new_ones(machines, masters):
    for machine in machines:
        for port in (6443, 2379, 2380, 10250) if machine in masters else (10250,):
            assert eventually(partial(days_served, machine, port)) > 360, (machine.name, port)


def assert_it_runs_pods(admin):
    """That takes the controller manager, the scheduler, a kubelet, and the way from one to it."""
    dns = ("--namespace", "kube-system", "deployment/coredns")
    admin.kubectl("rollout", "restart", *dns)
    admin.kubectl("rollout", "status", *dns, "--timeout=600s")
    assert "CoreDNS" in admin.kubectl("logs", *dns)


@contextmanager
def timer_off(admin):
    with editing(admin.folder / "kubernetes-configuration.yaml") as file:
        file["kubernetes"]["renew-certificates"] = False
    try:
        admin.paictl("cluster", "k8s-bootup")
        yield
    finally:
        with editing(admin.folder / "kubernetes-configuration.yaml") as file:
            del file["kubernetes"]["renew-certificates"]
    admin.paictl("cluster", "k8s-bootup")


def test_a_new_cluster_has_a_year_and_a_timer_that_leaves_it_alone(admin, machines, masters):
    admin.paictl("cluster", "k8s-bootup")
    before = processes(masters[0])
    run_on(masters[0], f"systemctl start {UNIT}")
    assert "would renew apiserver," in admin.paictl("cluster", "certs", "renew", "--dry-run").stdout
    assert processes(masters[0]) == before

    status, report, _ = check(admin)
    assert (status, report["timers"]) == (0, {machine.name: "on" for machine in machines})
    days = {(c["machine"], c["name"]): c["days_left"] for c in report["certificates"]}
    for name in ("apiserver", "etcd/peer", "admin.conf", "scheduler.conf", "kubelet-client"):
        assert 360 < days[masters[0].name, name] <= 365
    assert 360 < days[machines[-1].name, "kubelet-client"] <= 365
    assert 360 < days["this computer", str(admin.config.kubeconfig)] <= 365


def test_the_timer_renews_those_with_ten_days_left(admin, machines, masters):
    master, worker = masters[0], machines[-1]
    for machine in (master, worker):
        shorten_certificates(machine, master, days=10)
    # As if it were the one that the cluster began with.
    run_on(master, "cat /etc/kubernetes/admin.conf > ~lab/.kube/config")
    eventually(lambda: days_served(master, 6443) == 9)
    status, _, errors = check(admin)
    assert status == 1
    assert re.search(rf"{master.name}: The certificates apiserver, .* in 9 days", errors)
    before, etcd = processes(master), processes(master, ["etcd"])

    for machine in (master, worker):
        # A timer that starts later than two minutes after the boot goes off at once.
        run_on(machine, f"systemctl restart {TIMER}")
        eventually(partial(timer_has_renewed, machine), 900)

    assert_all_serve_new_ones(machines, masters)
    now = processes(master)
    assert all(now[name] and now[name] != before[name] for name in COMPONENTS)
    assert processes(master, ["etcd"]) == etcd
    assert days_in_kubeconfig(run_on(master, "cat ~lab/.kube/config").stdout) > 360
    # The worker's kubelet asks for its client certificate itself.
    eventually(lambda: check(admin)[0] == 0, 300)


def test_an_expired_cluster_is_recovered(admin, machines, masters):
    with timer_off(admin):
        assert set(check(admin)[1]["timers"].values()) == {"off"}
        for machine in machines:
            shorten_certificates(machine, masters[0], days=-1)
            restart_machine(machine, Progress())
        assert admin.paictl("cluster", "status", check=False).returncode == 1
        status, report, errors = check(admin)
        assert (status, states_on_machines(report)) == (1, {"expired"})
        assert "paictl cluster certs renew" in errors

        renew = ("cluster", "certs", "renew")
        in_kubeadm = Moment("in kubeadm", 0, written=f"{PKI}/apiserver.crt")
        kill_at(in_kubeadm, admin, machines, *renew)
        eventually(lambda: "cut short" in check(admin)[2])
        assert "certificates now last until" in admin.paictl(*renew).stdout

        status, report, _ = check(admin)
        assert (status, states_on_machines(report)) == (0, {"valid"})
        assert_all_serve_new_ones(machines, masters)
        assert days_in_kubeconfig((admin.home / ".kube/config").read_text()) > 360
        assert_it_runs_pods(admin)
    admin.paictl("cluster", "status")
