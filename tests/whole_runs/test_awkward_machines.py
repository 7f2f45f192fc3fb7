"""k8s-bootup on machines as admins really have them, through interruptions and faults.

The tests follow one another on one lab.
"""

import re
import subprocess
import sys
from contextlib import contextmanager

import pytest
import yaml

from pai_management.lab import restart_machine, ssh_command, start_machine, stop_machine
from pai_management.progress import Progress
from tests.support.admin import Admin, eventually
from tests.support.lab import in_lab_network, run_on, running_lab
from tests.support.pods import fetches, pod_address, start_web_pod

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(1200)]

NODES = ("lab-1", "mg357", "lab-3")
EVERYWHERE = """
    echo 'umask 027' >> /etc/profile
    echo 'Defaults umask=0077' > /etc/sudoers.d/strict
    printf 'https_proxy=http://127.0.0.1:9\\nHTTPS_PROXY=http://127.0.0.1:9\\n' >> /etc/environment
    echo 'nameserver 127.0.0.53' > /etc/resolv.conf
    mount -t tmpfs -o noexec tmpfs /tmp
    printf 'DisableForwarding yes\\nMaxSessions 1\\n' > /etc/ssh/sshd_config.d/strict.conf
    systemctl reload ssh
"""
# The default route leaves by a second link, as on a VM with a NAT adapter.
SECOND_LINK = """
    ip link add nat0 type veth peer name nat1
    ip address add 198.51.100.2/24 dev nat0
    ip link set nat1 up && ip link set nat0 up
    ip route replace default via 198.51.100.1 dev nat0
"""
# Docker sets that policy by itself, but only if it was the one to turn forwarding on.
DOCKER_WITHOUT_CRI = """
    echo 'disabled_plugins = ["cri"]' > /etc/containerd/config.toml
    systemctl enable --now containerd docker || exit
    iptables -P FORWARD DROP
"""
DOCKER_STATE = (
    "systemctl show -p MainPID docker containerd; cat /etc/containerd/config.toml; "
    "iptables -S DOCKER-USER"
)
MACHINE_STATE = """
    systemctl show -p MainPID -p ExecMainStartTimestampMonotonic kubelet paictl-containerd \\
        paictl-network
    journalctl -o cat _PID=1 | grep -c '^Reloading'
    find /etc /opt /var/lib/paictl/applied /var/lib/paictl/blobs -type f -printf '%p %T@\\n' \\
        2>/dev/null | sort | sha256sum
"""


@pytest.fixture(scope="module")
def lab():
    systems = ("debian-13", "debian-13", "debian-12")
    with running_lab(3, systems, packages=["docker.io", "ufw"]) as lab:
        first, second, third = lab.machines
        for machine in lab.machines:
            run_on(machine, EVERYWHERE)
        run_on(first, SECOND_LINK)
        run_on(second, "echo MG357 > /etc/hostname; hostname MG357")
        run_on(second, "ufw allow 22/tcp && ufw --force enable")
        run_on(third, DOCKER_WITHOUT_CRI)
        yield lab


@pytest.fixture(scope="module")
def admin(lab, tmp_path_factory):
    home = tmp_path_factory.mktemp("admin")
    admin = Admin(home / "cluster-configuration", home)
    admin.generate(lab.quick_start)
    return admin


def states(lab):
    return [run_on(machine, MACHINE_STATE).stdout for machine in lab.machines]


@contextmanager
def planted(machine, fault, cure):
    run_on(machine, fault)
    try:
        yield
    finally:
        run_on(machine, cure)


@contextmanager
def edited(file, change):
    original = file.read_text()
    contents = yaml.safe_load(original)
    change(contents)
    file.write_text(yaml.safe_dump(contents))
    try:
        yield
    finally:
        file.write_text(original)


def all_pods_reach_each_other(admin):
    addresses = {node: pod_address(admin, node) for node in NODES}
    pairs = ((node, addresses[other]) for node in NODES for other in NODES if other != node)
    return all(fetches(admin, node, f"http://{address}:8080/busybox") for node, address in pairs)


def test_preflight_names_every_fault_at_once_and_changes_nothing(lab, admin):
    first, second, third = lab.machines
    first_id = run_on(first, "cat /etc/machine-id").stdout.strip()
    faults = f"""
        cp /etc/machine-id /root/id && echo {first_id} > /etc/machine-id
        ip link add cni0 type bridge
        ip route add 10.244.9.0/24 dev eth0
        mount -t tmpfs -o size=20m tmpfs /var/lib && fallocate -l 19m /var/lib/filler
    """
    cure = """
        cat /root/id > /etc/machine-id
        ip link delete cni0; ip route delete 10.244.9.0/24; umount /var/lib
    """
    holder = "systemd-run --unit holder systemd-socket-activate -l 6443 true; sleep 1"
    stop_machine(third, Progress())
    try:
        with planted(first, holder, "systemctl stop holder"), planted(second, faults, cure):
            done = admin.paictl("cluster", "k8s-bootup", check=False)
    finally:
        start_machine(third, Progress())
        run_on(third, DOCKER_WITHOUT_CRI)
    assert done.returncode == 1
    for words in (
        f"{third.address}",
        "needs TCP port 6443, which systemd-socket-",
        f"share the machine id {first_id}",
        "An earlier cluster left cni0",
        "overlaps its route to 10.244.9.0/24",
        "95% full",
    ):
        assert words in done.stdout
    assert done.stdout.count("error: ") == 6
    for machine in lab.machines:
        run_on(machine, "! ls -d /etc/paictl /opt/paictl /var/lib/paictl 2>/dev/null | grep .")


def test_a_dry_run_shows_diffs_and_changes_nothing(lab, admin):
    before = states(lab)
    shown = admin.paictl("cluster", "k8s-bootup", "--dry-run").stdout
    assert shown.count("would run kubeadm init") == 1
    assert shown.count("would join the cluster") == 2
    assert shown.count("+net.ipv4.ip_forward = 1") == 3
    assert states(lab) == before


def test_two_runs_are_kept_apart_and_a_killed_one_resumes(lab, admin):
    master, _, third = lab.machines
    docker = run_on(third, DOCKER_STATE).stdout

    def without_last_machine(contents):
        contents["machine-list"].pop()

    with edited(admin.folder / "cluster-configuration.yaml", without_last_machine):
        command = [*admin.program, "cluster", "k8s-bootup", "-p", admin.folder]
        with subprocess.Popen(command, env=admin.environment) as first:
            try:
                eventually(lambda: run_on(master, "ls /etc/paictl", check=False).stdout)
                second = admin.paictl("cluster", "k8s-bootup", check=False)
                mid_init = "ls /etc/kubernetes/kubelet.conf /var/lib/paictl/kubeadm-unfinished"
                eventually(lambda: run_on(master, mid_init, check=False).returncode == 0, 300)
            finally:
                first.kill()
        assert second.returncode == 1
        assert re.search(rf"held by k8s-bootup on \S+ \(process {first.pid},", second.stdout)

        assert "runs on 2 machines" in admin.paictl("cluster", "k8s-bootup").stdout

    # No token is left for the machine that comes later: it gets a fresh one.
    assert "Join lab-3" in admin.paictl("cluster", "k8s-bootup").stdout
    eventually(lambda: "No resources" in admin.kubectl("-n", "kube-system", "get", "secrets"))
    assert run_on(third, DOCKER_STATE).stdout == docker


def test_nodes_have_lower_case_names_and_the_listed_addresses(lab, admin):
    nodes = admin.get("nodes")["items"]
    seen = {node["metadata"]["name"]: node["status"]["addresses"][0]["address"] for node in nodes}
    assert seen == {node: m.address for node, m in zip(NODES, lab.machines, strict=True)}
    as_login_user = ssh_command(
        lab.machines[0], ["env -u https_proxy -u HTTPS_PROXY kubectl get no"]
    )
    assert subprocess.check_output(as_login_user, text=True).count(" Ready ") == 3


def test_a_second_run_changes_nothing(lab, admin):
    before = states(lab)
    assert "Nothing needed to change" in admin.paictl("cluster", "k8s-bootup").stdout
    assert states(lab) == before


def test_pods_get_through_docker_s_and_ufw_s_firewalls(lab, admin, tmp_path):
    for machine in lab.machines[1:]:
        assert "-P FORWARD DROP" in run_on(machine, "iptables -S FORWARD").stdout
    for node in NODES:
        start_web_pod(admin, node)
    assert all_pods_reach_each_other(admin)

    assert "10.244" not in subprocess.check_output(in_lab_network("ip", "route"), text=True)
    serve = (sys.executable, "-m", "http.server", "-b", lab.gateway, "-d", tmp_path, 8000)
    with subprocess.Popen(in_lab_network(*serve), stderr=subprocess.DEVNULL) as server:
        try:
            for node in NODES:
                eventually(lambda pod=node: fetches(admin, pod, f"http://{lab.gateway}:8000/"), 30)
        finally:
            server.kill()


def test_a_restarted_machine_comes_back_with_its_pod_network(lab, admin):
    def restarts():
        return admin.get("pod", "lab-3")["status"]["containerStatuses"][0]["restartCount"]

    restart_machine(lab.machines[2], Progress())
    eventually(restarts, 180)
    eventually(lambda: all_pods_reach_each_other(admin), 180)
    run_on(lab.machines[2], "docker ps")
    assert admin.paictl("cluster", "status").stdout.count(" Ready ") == 3


def test_status_says_what_broke_and_bootup_repairs_just_that(lab, admin):
    run_on(
        lab.machines[1], "systemctl stop kubelet; echo '# edited' >> /etc/paictl/containerd.toml"
    )
    status = admin.paictl("cluster", "status", check=False)
    assert status.returncode == 1
    assert "mg357: Not running: kubelet.service" in status.stdout
    shown = admin.paictl("cluster", "k8s-bootup", "--dry-run").stdout
    assert "-# edited" in shown
    assert "lab-3 (" + lab.machines[2].address + "): no change" in shown
    admin.paictl("cluster", "k8s-bootup")
    admin.paictl("cluster", "status")


def test_the_proof_fails_on_a_blocked_tunnel_and_names_the_port(lab, admin):
    block = "iptables -t raw -{} PREROUTING -p udp --dport 8472 -j DROP"
    run_on(lab.machines[0], "rm /var/lib/paictl/applied/proof")
    with planted(lab.machines[2], block.format("I"), block.format("D")):
        done = admin.paictl("cluster", "k8s-bootup", check=False)
    assert done.returncode == 1
    assert "lab-3: A pod here cannot fetch a file from a pod on" in done.stdout
    assert "Open UDP port 8472" in done.stdout
    assert "✓ Prove pod-to-pod traffic" in admin.paictl("cluster", "k8s-bootup").stdout


def test_clean_never_deletes_through_a_busy_mount(lab, admin):
    # Where CSI drivers mount. kubelet itself empties a folder of no pod's under pods/.
    volume = "/var/lib/kubelet/plugins/kept"
    busy = f"""
        mkdir -p /srv/precious {volume} && echo data > /srv/precious/file
        mount --bind /srv/precious {volume}
        systemd-run --unit user --working-directory {volume} sleep infinity; sleep 1
    """
    with planted(lab.machines[2], busy, "systemctl stop user"):
        done = admin.paictl("cluster", "k8s-clean", "--yes", check=False)
    assert done.returncode == 1
    assert volume in done.stdout
    docker = run_on(lab.machines[2], DOCKER_STATE).stdout
    admin.paictl("cluster", "k8s-clean", "--yes")
    assert run_on(lab.machines[2], "cat /srv/precious/file").stdout == "data\n"
    assert run_on(lab.machines[2], DOCKER_STATE).stdout == docker


def test_after_a_clean_another_range_and_host_gw_work(lab, admin):
    def another_network(contents):
        contents["kubernetes"] |= {"pod-ip-range": "10.99.0.0/16", "pod-network": "host-gw"}

    with edited(admin.folder / "kubernetes-configuration.yaml", another_network):
        admin.paictl("cluster", "k8s-bootup")
        assert start_web_pod(admin, "lab-3").startswith("10.99.")
    routes = run_on(lab.machines[2], "ip route").stdout
    assert f"via {lab.machines[0].address} dev eth0" in routes
    assert "10.244" not in routes

    refused = admin.paictl("cluster", "k8s-bootup", check=False)
    assert "pod-ip-range 10.99.0.0/16, which cannot be changed" in refused.stdout
