"""A daily timer on each machine, which renews its certificates before they end."""

from collections.abc import Iterator

from pai_management.cluster.changes import Change, Run, WriteFile, running_unit
from pai_management.cluster.lock import LOCK
from pai_management.cluster.managed_files import (
    APPLIED,
    CONTAINERD_UNIT,
    KUBEADM_UNFINISHED,
    RENEWAL_SCRIPT,
    RENEWAL_TIMER,
    RENEWAL_UNIT,
    unit_file,
)
from pai_management.cluster.shell import script
from pai_management.cluster.target import Host
from pai_management.config.model import Machine
from pai_management.machine_paths import API_PORT, CONTAINERD_SOCKET, CTR, KUBECTL

DUE_DAYS = 60

_MINUTES_BETWEEN_MASTERS = 20
_SERVICE = f"""\
[Unit]
Description=Renew Kubernetes' certificates if they near their end (paictl)
After=time-sync.target {CONTAINERD_UNIT}

[Service]
Type=oneshot
ExecStart=/bin/sh -eu {RENEWAL_SCRIPT}
"""
_TIMER = """\
[Unit]
Description=Look at Kubernetes' certificates every day (paictl)

[Timer]
OnCalendar={hour:02}:{minute:02} UTC
OnBootSec=2min

[Install]
WantedBy=timers.target
"""
_FILES = (unit_file(RENEWAL_TIMER), unit_file(RENEWAL_UNIT), RENEWAL_SCRIPT)


def schedule_renewal(host: Host) -> Iterator[Change]:
    if host.cluster.config.kubernetes.renews_certificates:
        yield from running_unit(
            host.facts,
            RENEWAL_TIMER,
            _timer(host),
            WriteFile(unit_file(RENEWAL_UNIT), _SERVICE),
            WriteFile(RENEWAL_SCRIPT, renewal_script(host.machine, "renew_if_due")),
        )
    elif any(file in host.facts.file_digests for file in _FILES):
        yield Run(
            f"remove {RENEWAL_TIMER}",
            f"""
                systemctl --quiet --no-reload disable --now {RENEWAL_TIMER} || true
                systemctl reset-failed {RENEWAL_UNIT} 2>/dev/null || true
                rm -f {APPLIED}/{RENEWAL_TIMER} {" ".join(_FILES)}
            """,
            fix="Deal with the error shown, and run this again.",
        )


def renewal_script(machine: Machine, commands: str) -> str:
    """The functions of certificates.sh, and then these commands."""
    functions = script(
        "certificates.sh",
        node=machine.node_name,
        address=machine.address,
        api_server=f"https://127.0.0.1:{API_PORT}",
        due_days=DUE_DAYS,
        cluster_lock=LOCK,
        kubeadm_unfinished=KUBEADM_UNFINISHED,
        renewal_timer=RENEWAL_TIMER,
        renewal_unit=RENEWAL_UNIT,
        socket=CONTAINERD_SOCKET,
        ctr=CTR,
        kubectl=KUBECTL,
    )
    return f"{functions}\n{commands}\n"


def _timer(host: Host) -> str:
    """The masters' certificates end on one day, so each has a time of its own."""
    masters = host.cluster.config.masters
    turn = masters.index(host.machine) if host.machine in masters else 0
    hours, minute = divmod(turn * _MINUTES_BETWEEN_MASTERS, 60)
    return _TIMER.format(hour=3 + hours, minute=minute)
