"""The text of the generated files: short, commented, and with no key that does nothing."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

from pai_management.config.addresses import node_name_for
from pai_management.config.model import Hardware, Login, Machine
from pai_management.config.quick_start import QuickStartKeys
from pai_management.config.yaml_text import to_yaml

ROLES_TEXT = """\
# OpenPAI listed here what runs on each kind of machine. kubeadm decides that now,
# so there is nothing to set, and this file may be deleted.
"""

_MACHINES = """\
# The machines. After an edit, run `paictl config check`, then `paictl cluster k8s-bootup`.

# How to log in. A machine may set any of these for itself.
# What is left out comes from ~/.ssh/config, your keys and your agent.
default-machine-properties:
{logins}
# Kubernetes is offered no more of a machine than its type says.
machine-sku:
{types}
# `pai-master` runs the platform's services, and each `pai-worker` takes jobs.
machine-list:
{machines}"""

_SERVICES = """\
# The platform. After an edit, run `paictl config check`, then `paictl service refresh`.
# `paictl config schema services` lists every key.

cluster:
{cluster}
rest-server:
  server-port: 9186
  default-pai-admin-username: admin
{password}
webportal:
  server-port: 9286

# The gateway to both.
#pylon:
#  port: 80

end-to-end-test:
  interval-minutes: 30

# HDFS and YARN. YARN's part of each worker's memory and cores is not given to jobs.
hadoop:
  enabled: {hadoop}
  yarn-percent: 10

# Teams' guaranteed shares, as weights. What one leaves idle is lent to the others.
#virtual-clusters:
#  default: {{capacity: 40}}
#  vision: {{capacity: 60}}

# HTTPS on every port, with a generated certificate.
#tls: true
"""


def machines_text(machines: Sequence[Machine]) -> str:
    logins = [_login_keys(machine.login) for machine in machines]
    shared = _shared(logins)
    types = dict.fromkeys(machine.hardware for machine in machines)
    entries = [
        _machine_keys(machine) | {key: value for key, value in login if (key, value) not in shared}
        for machine, login in zip(machines, logins, strict=True)
    ]
    return _MACHINES.format(
        logins=_indented(dict(shared)),
        types=_indented({hardware.name: hardware_keys(hardware) for hardware in types}),
        machines=_indented(entries),
    )


def machine_entry(machine: Machine, usual: Login) -> dict[str, object]:
    """For a list whose other keys would give it the login `usual`."""
    inherited = _login_keys(usual)
    own = dict(pair for pair in _login_keys(machine.login) if pair not in inherited)
    if usual.jump and not machine.login.jump:
        own["ssh-jump-host"] = "none"
    return _machine_keys(machine) | own


def kubernetes_text(keys: QuickStartKeys) -> str:
    proxy = keys.proxy and keys.proxy.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    chosen = keys.model_fields_set
    groups: dict[str, dict[str, object]] = {
        "Neither range may overlap a network that the machines use.": {
            "service-cluster-ip-range": str(keys.service_cluster_ip_range),
            "pod-ip-range": str(keys.pod_ip_range),
        },
        "vxlan, host-gw (no tunnel; for one subnet), flannel, or none (install your own).": {
            "pod-network": keys.pod_network
        },
        "Resolvers for names outside the cluster.": {"cluster-dns": list(keys.dns) or None},
        "Where the machines reach the API server.": {"load-balance-ip": keys.load_balance_ip},
        "Where Kubernetes comes from: packages (conda-forge, Debian, PyPI) or upstream.": {
            "bundle-source": keys.bundle_source,
            "kubernetes-version": keys.kubernetes_version,
            "registry-mirror": keys.registry_mirror,
            "download-mirror": keys.download_mirror,
            "nvidia-mirror": keys.nvidia_mirror,
        },
        "Where the master keeps Kubernetes' state.": {
            "etcd-data-path": keys.etcd_data_path if "etcd_data_path" in chosen else None
        },
        "Whether some memory is kept for the system.": {
            "qos-switch": keys.qos_switch if "qos_switch" in chosen else None
        },
        "Whether each machine renews its certificates before they end.": {
            "renew-certificates": None if keys.renew_certificates else False
        },
        "The machines pull users' images through this.": {"proxy": proxy},
    }
    blocks = [
        f"  # {comment}\n{_indented(values)}"
        for comment, group in groups.items()
        if (values := _present(group))
    ]
    heading = "# Kubernetes itself. `paictl config schema kubernetes` lists every key.\n"
    return f"{heading}\nkubernetes:\n" + "\n".join(blocks)


def services_text(keys: QuickStartKeys, with_hadoop: bool) -> str:
    password = (
        "  # The password is in secrets.yaml. To choose it, set default-pai-admin-password.\n"
    )
    if keys.admin_password:
        password = _indented({"default-pai-admin-password": keys.admin_password})
    cluster = _indented({"cluster-id": keys.cluster_id})
    cluster += "  # On the master: the database, logs and uploaded code.\n"
    cluster += _indented({"data-path": keys.data_path})
    return _SERVICES.format(cluster=cluster, password=password, hadoop=str(with_hadoop).lower())


def _machine_keys(machine: Machine) -> dict[str, object]:
    is_renamed = machine.node_name != node_name_for(machine.hostname)
    return _present(
        {
            "hostname": machine.hostname,
            "hostip": machine.address,
            "nodename": machine.node_name if is_renamed else None,
            "machine-type": machine.hardware.name,
            "k8s-role": "master" if machine.is_control_plane else "worker",
            "pai-master": "true" if machine.is_platform_master else None,
            "pai-worker": "true" if machine.takes_jobs else None,
            "no-drivers": None if machine.takes_drivers else "true",
            "ssh-host": machine.login.host if machine.login.host != machine.address else None,
        }
    )


def hardware_keys(hardware: Hardware) -> dict[str, object]:
    mebibytes, gpus = hardware.memory_mib or 0, hardware.gpus
    return _present(
        {
            "cpu": {"vcore": hardware.cores},
            "mem": f"{mebibytes}Mi" if mebibytes % 1024 else f"{mebibytes // 1024}Gi",
            "disk": hardware.disk_gib and f"{hardware.disk_gib}Gi",
            "gpu": gpus and {"type": gpus.model, "count": gpus.count, "resource": gpus.resource},
            "os": hardware.os or None,
            "architecture": hardware.architecture,
        }
    )


def _login_keys(login: Login) -> list[tuple[str, object]]:
    keys = {
        "username": login.username,
        "password": login.password,
        "sshport": login.port,
        "keyfile-path": login.key_file and str(login.key_file),
        "ssh-known-hosts": login.known_hosts and str(login.known_hosts),
        "ssh-jump-host": login.jump and _jump_keys(login.jump, login),
    }
    return list(_present(keys).items())


def _jump_keys(jump: Login, behind: Login) -> dict[str, object]:
    return _present(
        {
            "host": jump.host,
            "ssh-port": jump.port,
            "ssh-username": jump.username,
            "ssh-password": jump.password,
            "ssh-keyfile-path": str(jump.key_file) if jump.key_file != behind.key_file else None,
        }
    )


def _shared(logins: Sequence[list[tuple[str, object]]]) -> list[tuple[str, object]]:
    """The commonest value of each key that every machine sets."""
    shared = []
    for key, _ in logins[0]:
        values = [value for login in logins for name, value in login if name == key]
        if len(values) == len(logins):
            commonest = Counter(map(repr, values)).most_common(1)[0][0]
            shared.append((key, next(value for value in values if repr(value) == commonest)))
    return shared


def _present(keys: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in keys.items() if value is not None}


def _indented(value: object) -> str:
    return textwrap.indent(to_yaml(value), "  ") if value else ""
