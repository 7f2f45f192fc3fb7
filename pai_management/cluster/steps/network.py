"""The pod network's part on each machine: routes to its peers, firewall rules and CNI."""

import json
from collections.abc import Iterator

from pai_management.cluster import managed_files as managed
from pai_management.cluster.changes import (
    Change,
    Run,
    WriteFile,
    fingerprint,
    outdated,
    record,
    running_unit,
)
from pai_management.cluster.shell import assignments, script_text
from pai_management.cluster.target import (
    API_NAME,
    BALANCER_ADDRESS,
    BALANCER_PORT,
    BRIDGE_LINK,
    CLUSTER_LINKS,
    ROUTE_PROTOCOL,
    VXLAN_LINK,
    VXLAN_PORT,
    Host,
)
from pai_management.machine_paths import API_PORT, CNI_BIN, FIREWALL

_UNIT = f"""\
[Unit]
Description=Pod routes and firewall rules (paictl)
Wants=network-online.target
After=network-online.target docker.service ufw.service firewalld.service
StartLimitIntervalSec=0

[Service]
ExecStartPre=/bin/sh {managed.NETWORK_SCRIPT}
# A firewall's reload or a link's restart wipes rules and routes, so they are put back regularly.
ExecStart=/bin/sh -c 'while sleep 30; do /bin/sh {managed.NETWORK_SCRIPT}; done'
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
"""


def connect_pods(host: Host) -> Iterator[Change]:
    cluster, facts = host.cluster, host.facts
    kubernetes = cluster.config.kubernetes
    if "/etc/NetworkManager/conf.d" in facts.paths:
        links = ";".join(f"interface-name:{link}" for link in CLUSTER_LINKS)
        hands_off = f"[keyfile]\nunmanaged-devices+={links}\n"
        yield from outdated(facts, WriteFile(managed.NETWORK_MANAGER, hands_off))
    if facts.firewall == "firewalld":
        yield from _trust_cluster_in_firewalld(host)

    settings = assignments(
        mode=kubernetes.pod_network,
        address=host.machine.address,
        link=host.link,
        pod_range=kubernetes.pod_range,
        pod_subnet=host.pod_subnet,
        mtu=cluster.pod_mtu,
        tunnel=VXLAN_LINK,
        tunnel_port=VXLAN_PORT,
        route_protocol=ROUTE_PROTOCOL,
        api_name=API_NAME,
        api_address=cluster.api_address,
        api_port=API_PORT,
        api_service=kubernetes.service_range[1],
        balancer=f"{BALANCER_ADDRESS}:{BALANCER_PORT}",
        peers=managed.PEERS,
        firewall=FIREWALL,
    )
    yield from running_unit(
        facts,
        managed.NETWORK_UNIT,
        _UNIT,
        # The settings first, as a newer script may need more of them, and runs at any moment.
        WriteFile(managed.NETWORK_SETTINGS, settings),
        WriteFile(managed.NETWORK_SCRIPT, script_text("network.sh")),
        WriteFile(managed.PEERS, cluster.peers),
    )

    if cluster.routes_pods_itself:
        yield from outdated(facts, WriteFile(managed.CNI_NETWORK, _bridge_network(host)))
    elif kubernetes.pod_network == "none" and "cni-plugins" not in facts.applied:
        yield Run(
            "offer the standard CNI plugins in /opt/cni/bin",
            f"""
            mkdir -p /opt/cni/bin
            for plugin in {CNI_BIN}/*; do
                [ -e "/opt/cni/bin/${{plugin##*/}}" ] || cp "$plugin" /opt/cni/bin/
            done
            """
            + record("cni-plugins", fingerprint()),
            fix="Make /opt/cni/bin writable, then run this again.",
        )


def _bridge_network(host: Host) -> str:
    bridge = {
        "type": "bridge",
        "bridge": BRIDGE_LINK,
        "mtu": host.cluster.pod_mtu,
        "isDefaultGateway": True,
        "hairpinMode": True,
        "ipam": {
            "type": "host-local",
            "ranges": [[{"subnet": str(host.pod_subnet)}]],
            # Under /run, so that a crash leaks no addresses.
            "dataDir": "/run/paictl-cni",
        },
    }
    host_ports = {"type": "portmap", "capabilities": {"portMappings": True}}
    network = {"cniVersion": "1.0.0", "name": "paictl", "plugins": [bridge, host_ports]}
    return json.dumps(network, indent=2) + "\n"


def _trust_cluster_in_firewalld(host: Host) -> Iterator[Change]:
    """firewalld filters in a table of its own, where no iptables rule can overrule it."""
    sources = [str(host.cluster.config.kubernetes.pod_range)]
    sources += [peer.address for peer in host.cluster.machines]
    lines = "".join(f'  <source address="{source}"/>\n' for source in sources)
    zone = f'<zone target="ACCEPT">\n  <short>paictl</short>\n{lines}</zone>\n'
    yield from outdated(host.facts, WriteFile(managed.FIREWALLD_ZONE, zone))
    if host.facts.applied.get("firewalld") != fingerprint(zone):
        yield Run(
            "let the cluster's machines and pods through firewalld",
            "firewall-cmd --reload >&2" + record("firewalld", fingerprint(zone)),
            fix="If one of these addresses is a source of another zone, remove it there.",
        )
