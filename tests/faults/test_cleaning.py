"""k8s-clean deletes nothing through a mount, and leaves a machine as boot-up found it.

The tests follow one another on one cluster.
"""

import re

import pytest

from tests.support.lab import run_on
from tests.support.lab_clusters import Blueprint
from tests.support.pods import start_web_pod

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(1800)]

BLUEPRINT = Blueprint(2, services=None)

# In every folder and table that paictl or Kubernetes shares with others.
SOMEBODY_ELSE_S = r"""
    set -e
    for folder in /etc/kubernetes /var/lib/kubelet /var/lib/etcd /var/log/containers \
        /var/lib/cni/results /opt/cni/bin /run/cdi /datastorage /root/.kube \
        /srv/precious/inner; do
        mkdir -p $folder && echo theirs > $folder/theirs
    done
    echo theirs > /srv/precious/theirs
    echo theirs > /usr/local/bin/kubeadm
    printf '10.9.9.9 théirs\n\n' >> /etc/hosts
    ip link add theirs type bridge && ip link set theirs up && ip route add 10.88.0.0/16 dev theirs
    iptables-restore --noflush <<'RULES'
*filter
-A FORWARD -s 10.88.0.0/16 -j ACCEPT
COMMIT
*nat
:CNI-HOSTPORT-DNAT - [0:0]
:CNI-DN-0123456789abcdef01234 - [0:0]
-A PREROUTING -m addrtype --dst-type LOCAL -j CNI-HOSTPORT-DNAT
-A CNI-HOSTPORT-DNAT -p tcp -m comment --comment "dnat name: \"podman\" id: \"1\"" -j CNI-DN-0123456789abcdef01234
-A CNI-DN-0123456789abcdef01234 -p tcp --dport 8000 -j DNAT --to-destination 10.88.0.2:80
COMMIT
RULES
"""  # noqa: E501
INVENTORY = r"""
    find / /run -xdev \( -path /var/log/journal -o -path /run/systemd -o -path /run/user \
        -o -path /run/log -o -path /run/sudo \) -prune -o -printf '%p %y %m %U %l\n'
    find /etc /opt /srv /usr/local /root /home /datastorage -type f -exec md5sum {} +
    grep -rs theirs /var/lib/kubelet /var/lib/etcd /var/lib/cni /var/log/containers
    ip -brief link | cut -d' ' -f1; ip route; ip netns
    iptables-save | grep -e '^-' -e '^:.* - '
    cut -d' ' -f5 /proc/self/mountinfo | grep -v /run/user
    systemctl list-units --plain --no-legend --all 'paictl*' 'kube*' | cut -d' ' -f1
    cat /proc/[0-9]*/comm 2>/dev/null | grep -e kube -e containerd -e etcd -e dns -e busybox
    true
"""
MAY_STAY = re.compile(
    "|".join(
        [
            r"^/run/paictl[\w-]*\.lock",  # Their holder cannot delete them.
            r"^/run/(containerd|netns|xtables|mount)",  # Shared with others, and gone at a restart.
            r"^/(etc/ssl|etc/ssl/certs|usr/lib/modules) d",  # kubelet makes them for its pods.
            r"/\.kube/cache|^/home/\w+/\.kube d",  # kubectl's, for any cluster.
            r"^(:|-A )CNI-HOSTPORT-(MASQ|SETMARK)|-j CNI-HOSTPORT-",  # Shared with others' ports.
        ]
    )
)
VOLUME = "/var/lib/kubelet/plugins/a volume"


def inventory(machine):
    lines = run_on(machine, INVENTORY).stdout.splitlines()
    return {line for line in lines if not MAY_STAY.search(line)}


@pytest.fixture(scope="module")
def found(machines, configured):
    """The machines before boot-up."""
    configured.paictl("cluster", "k8s-clean", "-f", "--yes")
    for machine in machines:
        run_on(machine, SOMEBODY_ELSE_S)
    return [inventory(machine) for machine in machines]


@pytest.fixture(scope="module")
def admin(found, configured, machines):
    configured.paictl("cluster", "k8s-bootup")
    start_web_pod(configured, machines[1].name, host_port=18080)
    assert "18080" in run_on(machines[1], "iptables-save").stdout
    # The GPU service's, which needs a card.
    run_on(machines[1], "touch /run/paictl-gpus.json /run/cdi/paictl-gpus.json")
    return configured


def test_a_dry_run_names_what_would_go_and_leaves_it(admin, machines):
    shown = admin.paictl("cluster", "k8s-clean", "-f", "--dry-run").stdout
    assert shown.count("would end its pods, and stop") == 2
    assert shown.count("would erase etcd's data in /var/lib/etcd") == 1
    admin.paictl("cluster", "status")
    assert admin.get("pod", machines[1].name)["status"]["phase"] == "Running"


@pytest.mark.parametrize(
    "place", [VOLUME, "/var/lib/kubelet/plugins", "/var/lib/paictl/containerd/deep/down"]
)
def test_a_busy_bind_mount_stops_the_clean_and_keeps_its_files(admin, machines, place):
    worker = machines[1]
    run_on(
        worker,
        f"""
        mkdir -p '{place}' && mount --bind /srv/precious '{place}' &&
        systemd-run --unit reader --service-type exec --working-directory '{place}' sleep infinity
        """,
    )
    try:
        refused = admin.paictl("cluster", "k8s-clean", "-f", "--yes", check=False)
    finally:
        run_on(worker, f"systemctl stop reader && umount '{place}'")
    assert refused.returncode == 1
    assert f"still mounted:\n  | {place}\n" in refused.stdout
    assert run_on(worker, "cat /srv/precious/theirs").stdout == "theirs\n"


def test_idle_mounts_are_unmounted_and_links_are_not_followed(admin, machines):
    worker = machines[1]
    run_on(
        worker,
        f"""
        set -e
        mkdir -p '{VOLUME}' /var/lib/kubelet/pods /etc/paictl
        mount --make-rshared /
        mount -t tmpfs tmpfs /srv/precious/inner && echo mounted > /srv/precious/inner/theirs
        mount --rbind /srv/precious '{VOLUME}'
        touch /var/lib/kubelet/pods/file
        mount --bind /srv/precious/theirs /var/lib/kubelet/pods/file
        ln -s /srv/precious /etc/paictl/link
        ln -s /srv/precious /etc/kubernetes/tmp
        """,
    )
    admin.paictl("cluster", "k8s-clean", "-f", "--yes")
    kept = "cat /srv/precious/theirs /srv/precious/inner/theirs && umount /srv/precious/inner"
    assert run_on(worker, kept).stdout == "theirs\nmounted\n"


def test_the_machines_are_as_boot_up_found_them(admin, machines, found):
    admin.paictl("cluster", "k8s-clean", "-f", "--yes")
    for machine, before in zip(machines, found, strict=True):
        after = inventory(machine)
        gone, new = sorted(before - after), sorted(after - before)
        assert not gone + new, f"{machine.name} has lost {gone} and gained {new}"
        assert "PREROUTING -m addrtype" in run_on(machine, "iptables-save -t nat").stdout
