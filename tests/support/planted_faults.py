"""Faults that are really planted on lab machines, for `paictl doctor` to name and to mend.

    FAULTS["stopped kubelet"].prove(Patient(admin, lab.machines))

Each needs a healthy cluster with a worker, and leaves it healthy. Those in QUICK take seconds,
restart no pod and need no service.
"""

import json
import re
import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from pai_management import lab
from pai_management.progress import Progress
from tests.support.admin import Admin, eventually
from tests.support.lab import run_on
from tests.support.lab_jobs import patiently

QUICK = ("stopped kubelet", "forwarding off")

DISK = "/datastorage/storage"
MANIFESTS = "/etc/kubernetes/manifests"
PKI = "/etc/kubernetes/pki"

_LIST_DISK = f"mkdir -p {DISK}; echo 'planted {DISK} tmpfs size=4m 0 0' >>/etc/fstab"
_UNLIST_DISK = f"sed -i '/^planted /d' /etc/fstab; umount {DISK}"


@dataclass(frozen=True)
class Patient:
    admin: Admin
    machines: tuple
    """Those of the cluster, with the master first."""

    @property
    def master(self):
        return self.machines[0]

    @property
    def worker(self):
        return self.machines[-1]

    def doctor(self, *options):
        done = self.admin.paictl("doctor", "--json", *options, check=False)
        assert '"findings"' in done.stdout, done.stdout
        report = json.loads(done.stdout[done.stdout.index('{\n  "format"') :])
        assert done.returncode == any(each["severity"] == "fault" for each in report["findings"])
        return report

    def await_report(self, is_wanted, seconds=300):
        """Kubernetes takes its time to notice a fault, and to get over one."""
        reports = []

        def look():
            reports.append(self.doctor())
            return is_wanted(reports[-1])

        try:
            eventually(look, seconds)
        except AssertionError as error:
            error.add_note(json.dumps(reports[-1:], indent=1))
            raise
        return reports[-1]

    def await_health(self):
        self.await_report(lambda report: not report["findings"] and not report["unchecked"])

    def type_in(self, finding, beginning):
        """Runs the command of the printed fix that begins so. Returns what it prints."""
        commands = re.findall("`(.+?)`", finding["fix"])
        [command] = [each for each in commands if each.startswith(beginning)]
        program, *arguments = shlex.split(command)
        if program == "sudo":
            [machine] = [each for each in self.machines if each.name == finding["where"]]
            return run_on(machine, command).stdout
        if program == "kubectl":
            return self.admin.kubectl(*arguments)
        assert program == "paictl", command
        return self.admin.run(*self.admin.program, *arguments).stdout


@dataclass(frozen=True)
class Fault:
    code: str
    words: str
    """What the cause or its evidence must say."""
    plant: str | Callable
    """A script for the machine, or a function of the patient."""
    mend: Callable
    """Of the patient and the finding."""
    on: str = "worker"
    where: str = ""
    """If doctor is to name something other than that machine."""
    explains: str = ""
    """A symptom to wait for, which must be put down to this cause."""
    tidy: str | Callable = ""
    """Takes away what is left of the planting."""

    def prove(self, patient):
        """doctor names this cause and no other, and its fix makes the cluster healthy."""
        try:
            self._do(patient, self.plant)
            findings = patient.await_report(self._shows)["findings"]
            where = self.where or getattr(patient, self.on).name
            assert [(f["code"], f["where"]) for f in findings] == [(self.code, where)], findings
            self.mend(patient, findings[0])
            patient.await_health()
        finally:
            self._do(patient, self.tidy)

    def _shows(self, report):
        return any(
            not self.explains or self.explains in (each["code"] for each in finding["symptoms"])
            for finding in report["findings"]
            if finding["code"] == self.code and self.words in finding["cause"] + finding["detail"]
        )

    def _do(self, patient, action):
        if callable(action):
            action(patient)
        elif action:
            run_on(getattr(patient, self.on), f"set -e\n{action}")


def by_doctor(patient, finding):
    report = patient.doctor("--fix")
    assert finding["fixable"]
    assert report["fixed"]
    assert not report["findings"], report


def typing(*beginnings):
    def mend(patient, finding):
        for beginning in beginnings:
            patient.type_in(finding, beginning)

    return mend


def kubectl(command):
    return lambda patient: patient.admin.kubectl(*shlex.split(command))


def small_disk(options):
    return f"mkdir -p {DISK}; mount -t tmpfs -o {options} planted {DISK}\n"


def _delete_the_largest(patient, finding):
    paths = [line.split("\t")[1] for line in patient.type_in(finding, "sudo du").splitlines()]
    *_, path = (each for each in paths if each.startswith(f"{DISK}/"))
    run_on(patient.worker, f"rm -r {shlex.quote(path)}")


def _lose_large_packets(patient):
    """As a switch with a smaller MTU would. Larger ones still are bundles of small segments."""
    run_on(
        patient.worker,
        "iptables -t raw -N NARROW; iptables -t raw -I PREROUTING -i eth0 -j NARROW\n"
        + "".join(
            f"iptables -t raw -A NARROW -s {peer.address} ! -p tcp"
            " -m length --length 1401:1500 -j DROP\n"
            for peer in patient.machines[:-1]
        ),
    )


def _fit_the_network(patient, finding):
    patient.type_in(finding, "sudo ip link")
    assert "two minutes" in finding["fix"]
    time.sleep(120)
    patient.type_in(finding, "paictl cluster k8s-bootup")


def _widen_again(patient):
    run_on(
        patient.worker, "iptables -t raw -F; iptables -t raw -X NARROW; ip link set eth0 mtu 1500"
    )
    patient.admin.paictl("cluster", "k8s-bootup")


def _spoil_the_corefile(patient):
    change = json.dumps({"data": {"Corefile": ".:53 {\n    no-such-plugin\n}\n"}})
    patient.admin.kubectl("-n", "kube-system", "patch", "configmap", "coredns", "-p", change)
    patient.admin.kubectl("-n", "kube-system", "delete", "pods", "-l", "k8s-app=kube-dns")


def _expire_the_api_servers_certificate(patient):
    def read(name):
        return run_on(patient.master, f"cat {PKI}/{name}").stdout.encode()

    old, now = x509.load_pem_x509_certificate(read("apiserver.crt")), datetime.now(UTC)
    start, end = now - timedelta(days=367), now - timedelta(days=2)
    draft = x509.CertificateBuilder(
        old.issuer, old.subject, old.public_key(), 1, start, end, list(old.extensions)
    )
    signed = draft.sign(serialization.load_pem_private_key(read("ca.key"), None), hashes.SHA256())
    pem = signed.public_bytes(serialization.Encoding.PEM).decode()
    run_on(patient.master, f"cat >{PKI}/apiserver.crt", stdin=pem)


def _set_etcd_flag(patient, flag):
    """In place of the one that was set before. kubelet then restarts etcd."""
    added = f"-e '/^    - etcd$/a\\    - {flag} # planted'" if flag else ""
    run_on(
        patient.master,
        f"sed -e '/# planted$/d' {added} {MANIFESTS}/etcd.yaml >/etc/kubernetes/planted\n"
        f"mv /etc/kubernetes/planted {MANIFESTS}/etcd.yaml",
    )


def _fill_etcd(patient):
    """Its alarm outlasts the small quota, as it would outlast deleting what filled it."""
    _set_etcd_flag(patient, "--quota-backend-bytes=100000")
    patient.await_report(lambda report: any(f["code"] == "etcd-full" for f in report["findings"]))
    _set_etcd_flag(patient, "")
    runs_as_before = "pgrep -a -x etcd | grep -v quota-backend && ss -Hltn | grep -q :2381"
    eventually(lambda: run_on(patient.master, runs_as_before, check=False).returncode == 0, 300)


def _take_the_gateways_port(patient):
    scale = ("-n", "pai", "scale", "deployment", "pylon")
    patient.admin.kubectl(*scale, "--replicas=0")
    eventually(lambda: not run_on(patient.master, "ss -Hltn 'sport = :80'").stdout)
    run_on(
        patient.master, "systemd-run --unit squatter /opt/paictl/runtime/busybox httpd -f -h /srv"
    )
    patient.admin.kubectl(*scale, "--replicas=1")


def _evict_the_squatter(patient, finding):
    run_on(patient.master, "kill " + re.search(r"process (\d+)", finding["cause"])[1])
    patient.type_in(finding, "paictl service start")


def _switch_the_master_on(patient, finding):
    """For its first moments, Kubernetes still tells that the services are ready."""
    lab.start_machine(patient.master, Progress())
    patiently(patient.admin.client).close()


# The lab's machines share the host's clock. These two programs stand in for one of their own.
_WRONG_CLOCK = """
cd /usr/local/bin
printf '#!/bin/sh\\nexec /usr/bin/date -d "10 minutes" "$@"\\n' >date
printf '#!/bin/sh\\n[ "$*" = "set-ntp true" ] && rm /usr/local/bin/date\\n' >timedatectl
chmod 755 date timedatectl
"""

FAULTS = {
    "stopped kubelet": Fault(
        "unit-stopped", "kubelet.service is stopped", "systemctl stop kubelet", by_doctor
    ),
    "forwarding off": Fault(
        "forwarding-off", "forwarding is off", "sysctl net.ipv4.ip_forward=0", by_doctor
    ),
    "frozen containerd": Fault(
        "unit-hung",
        "paictl-containerd.service runs, but does not answer",
        "systemctl kill --kill-who=main --signal=STOP paictl-containerd",
        typing("sudo systemctl kill"),
    ),
    "edited kubelet settings": Fault(
        "file-altered",
        "50-paictl.conf",
        "echo 'maxPods: many' >>/etc/paictl/kubelet.d/50-paictl.conf; systemctl restart kubelet",
        by_doctor,
        explains="unit-crashing",
    ),
    "deleted program": Fault(
        "program-damaged", "/opt/paictl/cni/portmap", "rm /opt/paictl/cni/portmap", by_doctor
    ),
    "blocked tunnel": Fault(
        "traffic-blocked",
        "UDP port 8472",
        "iptables -I INPUT -p udp --dport 8472 -j DROP",
        typing("sudo iptables"),
    ),
    "blocked API port": Fault(
        "traffic-blocked",
        "TCP port 6443",
        "iptables -I OUTPUT -p tcp --dport 6443 -j DROP",
        typing("sudo iptables"),
    ),
    "lowered MTU": Fault(
        "mtu-too-small", "eth0 is 1400", "ip link set eth0 mtu 1400", typing("sudo ip link")
    ),
    "narrow network": Fault(
        "large-packets-lost",
        "packets of 1400 bytes arrive",
        _lose_large_packets,
        _fit_the_network,
        tidy=_widen_again,
    ),
    "flushed Service rules": Fault(
        "proxy-rules-lost", "kube-proxy", "iptables -t nat -F KUBE-SERVICES", by_doctor
    ),
    "full disk": Fault(
        "disk-full",
        f"{DISK} is 100% full",
        small_disk("size=4m") + f"fallocate -l 4M {DISK}/ballast",
        _delete_the_largest,
        tidy=f"umount {DISK}",
    ),
    "no inodes": Fault(
        "inodes-used-up",
        f"{DISK} has room for only 0 more files",
        small_disk("size=4m,nr_inodes=50") + f"mkdir {DISK}/many; cd {DISK}/many; touch $(seq 48)",
        _delete_the_largest,
        tidy=f"umount {DISK}",
    ),
    "read-only disk": Fault(
        "disk-read-only",
        DISK,
        f"{_LIST_DISK}; mount -o ro {DISK}",
        typing("sudo mount"),
        tidy=_UNLIST_DISK,
    ),
    "unmounted disk": Fault(
        "disk-unmounted", DISK, _LIST_DISK, typing("sudo mount"), tidy=_UNLIST_DISK
    ),
    "wrong clock": Fault(
        "clock-wrong",
        "ahead of the others'",
        _WRONG_CLOCK,
        typing("sudo timedatectl"),
        tidy="rm -f /usr/local/bin/date /usr/local/bin/timedatectl",
    ),
    "drained machine": Fault(
        "node-drained",
        "takes no jobs",
        lambda patient: patient.admin.kubectl("cordon", patient.worker.name),
        typing("paictl machine uncordon"),
    ),
    "DNS scaled to zero": Fault(
        "dns-scaled-to-zero",
        "CoreDNS",
        kubectl("-n kube-system scale deployment coredns --replicas=0"),
        typing("kubectl"),
        on="master",
    ),
    "spoilt Corefile": Fault(
        "dns-down",
        "no-such-plugin",
        _spoil_the_corefile,
        typing("sudo rm", "paictl cluster k8s-bootup"),
        on="master",
    ),
    "database scaled to zero": Fault(
        "service-scaled-to-zero",
        "StatefulSet postgresql",
        kubectl("-n pai scale statefulset postgresql --replicas=0"),
        typing("paictl service start"),
        where="postgresql",
    ),
    "held port": Fault(
        "port-held",
        "pylon needs TCP port 80, which busybox",
        _take_the_gateways_port,
        _evict_the_squatter,
        on="master",
        tidy="systemctl stop squatter || true",
    ),
    "deleted manifest": Fault(
        "manifest-missing",
        "kube-scheduler.yaml",
        f"rm {MANIFESTS}/kube-scheduler.yaml",
        by_doctor,
        on="master",
    ),
    "expired certificate": Fault(
        "certificate-expired",
        "apiserver expired",
        _expire_the_api_servers_certificate,
        typing("paictl cluster certs renew"),
        on="master",
        explains="api-silent",
    ),
    "mistyped etcd flag": Fault(
        "etcd-down",
        "no-such-flag",
        lambda patient: _set_etcd_flag(patient, "--no-such-flag"),
        lambda patient, finding: _set_etcd_flag(patient, ""),
        on="master",
        explains="api-silent",
    ),
    "full etcd": Fault("etcd-full", "quota", _fill_etcd, by_doctor, on="master"),
    "worker off": Fault(
        "machine-down",
        "off or unplugged",
        lambda patient: lab.stop_machine(patient.worker, Progress()),
        lambda patient, finding: lab.start_machine(patient.worker, Progress()),
        explains="node-not-ready",
    ),
    "master off": Fault(
        "machine-down",
        "off or unplugged",
        lambda patient: lab.stop_machine(patient.master, Progress()),
        _switch_the_master_on,
        on="master",
        explains="api-silent",
    ),
}
