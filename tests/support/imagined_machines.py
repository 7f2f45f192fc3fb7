"""Facts and configurations for testing decisions. The addresses are never dialled."""

from dataclasses import replace
from ipaddress import IPv4Interface, IPv4Network
from pathlib import Path

from pai_management.bundle import Blob, Bundle, HostFile, Image, Inventory
from pai_management.cluster.facts import Address, Disk, Facts, Route, System
from pai_management.cluster.survey import Survey
from pai_management.cluster.target import Target
from pai_management.config import Configuration, Hardware, KubernetesSettings, Login, Machine
from pai_management.machine_paths import BIN

_BLOB = Blob("sha256:" + "0" * 64, 1, Path("/nowhere"))
_IMAGES = "pause kube-proxy coredns etcd kube-apiserver kube-controller-manager kube-scheduler"
BUNDLE = Bundle(
    architecture="amd64",
    source="packages",
    kubernetes_version="1.34.3",
    image_repository="mirror.example",
    etcd_tag="3.5.16-0",
    coredns_tag="v1.8.4",
    containerd_version="1.7.24",
    files=[HostFile(f"{BIN}/{name}", 0o755, _BLOB) for name in ("containerd", "kubelet")],
    images={
        name: Image(f"mirror.example/{name}:1", _BLOB, _BLOB, ())
        for name in (*_IMAGES.split(), "flannel", "flannel-cni-plugin")
    },
)


def machine(number, **changes):
    """Number 1 is the master."""
    address, name = f"203.0.113.{number}", f"node-{number}"
    usual = Machine(
        hostname=name,
        node_name=name,
        address=address,
        login=Login(address, origin=f"cluster-configuration.yaml:{number}"),
        hardware=Hardware("usual", 4, 8192),
        is_control_plane=number == 1,
        is_platform_master=number == 1,
        takes_jobs=number != 1,
    )
    return replace(usual, **changes)


def facts(number, **changes):
    """A fresh, healthy Debian server."""
    usual = Facts(
        hostname=f"node-{number}",
        architecture="amd64",
        system=System("debian", (), "12", "Debian 12"),
        machine_id=f"id-{number}",
        product_uuid=f"uuid-{number}",
        is_container=False,
        in_user_namespace=False,
        cgroup_version=2,
        clock_offset=0,
        cores=4,
        memory_mib=7900,
        disk=Disk("/", 10_000, 90_000),
        gpus=None,
        addresses=(Address("eth0", IPv4Interface(f"203.0.113.{number}/24")),),
        link_mtus={"eth0": 1500},
        routes=(Route(IPv4Network("203.0.113.0/24"), "eth0", False, "kernel"),),
        listeners=(),
        resolver_file="/etc/resolv.conf",
        name_servers=("203.0.113.53",),
        firewall=None,
        sysctls={},
        active_swap=(),
        fstab="",
        programs=frozenset({"ip", "ss", "bridge", "iptables", "tar", "gzip", "awk", "flock"}),
        paths=frozenset({"/run/systemd/system"}),
        file_digests={},
        active_units=frozenset(),
        enabled_units=frozenset(),
        applied={},
        membership=None,
        inventory=Inventory({}, {}, {}),
        nodes=None,
    )
    return replace(usual, **changes)


def survey(*seen, machines=None, **kubernetes):
    machines = machines or [machine(number) for number in range(1, len(seen) + 1)]
    config = Configuration(Path("/config"), tuple(machines), KubernetesSettings(**kubernetes))
    return Survey(config, dict(zip(machines, seen, strict=True)), {})


def target(*seen, **options):
    return Target(survey(*seen, **options), {"amd64": BUNDLE})
