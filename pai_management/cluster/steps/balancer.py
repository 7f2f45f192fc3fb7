"""With several masters, each machine's own HAProxy leads it to those that answer."""

from collections.abc import Iterator

from pai_management.cluster.changes import Change, Run, WriteFile, fingerprint, record, running_unit
from pai_management.cluster.managed_files import (
    APPLIED,
    BALANCER_SETTINGS,
    BALANCER_UNIT,
    KUBELET_UNIT,
    unit_file,
)
from pai_management.cluster.target import BALANCER_ADDRESS, BALANCER_PORT, Host
from pai_management.config.model import Configuration
from pai_management.machine_paths import API_PORT, BALANCER, CTR

_UNIT = f"""\
[Unit]
Description=Balancer for Kubernetes' API servers (paictl)
After=network.target
Before={KUBELET_UNIT}
StartLimitIntervalSec=0

[Service]
Type=forking
ExecStart={BALANCER}/ld.so --library-path {BALANCER} {BALANCER}/haproxy -D -f {BALANCER_SETTINGS}
LimitNOFILE=20000
OOMScoreAdjust=-999
Restart=always
RestartSec=1

[Install]
WantedBy=multi-user.target
"""

_WORK = "api-name"
# kubelet would keep its connection to the old address, and kube-proxy its copy of /etc/hosts.
_RECONNECT = f"""
systemctl try-restart {KUBELET_UNIT}
for id in $({CTR} containers list -q 'labels."io.kubernetes.container.name"==kube-proxy'); do
    {CTR} tasks kill "$id" 2>/dev/null || true
done
"""
_REMOVE = f"""
systemctl --quiet --no-reload disable --now {BALANCER_UNIT} || true
rm -f {unit_file(BALANCER_UNIT)} {BALANCER_SETTINGS} {APPLIED}/{BALANCER_UNIT} {APPLIED}/{_WORK}
"""
_FIX = "Read `journalctl -u kubelet` on the machine, mend the cause, and run this again."


def run_balancer(host: Host) -> Iterator[Change]:
    if host.cluster.config.needs_balancer:
        settings = WriteFile(BALANCER_SETTINGS, haproxy_settings(host.cluster.config))
        programs = [f.blob.digest for f in host.bundle.files if f.destination.startswith(BALANCER)]
        yield from running_unit(host.facts, BALANCER_UNIT, _UNIT, settings, programs=programs)


def follow_api_name(host: Host) -> Iterator[Change]:
    """Comes after the network step, which points the name at the balancer, or away from it."""
    if host.cluster.config.needs_balancer:
        if _WORK not in host.facts.applied:
            script = _RECONNECT + record(_WORK, fingerprint())
            yield Run("send kubelet and kube-proxy through the balancer", script, _FIX)
    elif unit_file(BALANCER_UNIT) in host.facts.file_digests:
        yield Run("remove the balancer", _RECONNECT + _REMOVE, _FIX)


def haproxy_settings(config: Configuration) -> str:
    """TLS passes through untouched, so it holds no key, and clients check the server themselves.

    While no master is ready, it must hang up at once. A restarted kubelet mounts nothing, not even
    etcd's folder, for as long as its first request is open.
    """
    masters = sorted((master.node_name, master.address) for master in config.masters)
    servers = "".join(f"    server {name} {ip}:{API_PORT} check\n" for name, ip in masters)
    return f"""\
global
    uid 65534
    gid 65534
    nbthread 1
    maxconn 4096
    log /dev/log daemon notice

listen masters
    bind {BALANCER_ADDRESS}:{BALANCER_PORT}
    mode tcp
    log global
    balance leastconn
    retries {2 * len(masters)}
    option redispatch 1
    option tcpka
    timeout connect 2s
    timeout client 24h
    timeout server 24h
    timeout check 5s
    option httpchk GET /readyz
    default-server inter 2s fall 3 rise 1 check-ssl verify none
    # Clients would take most of a minute to notice that their master is dead.
    default-server on-marked-down shutdown-sessions
{servers}"""
