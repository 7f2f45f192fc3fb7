"""Throwaway Linux machines on this host, which paictl treats like any others."""

from pai_management.lab.access import expose, exposed_ports, refuse_stale_lab, ssh_command
from pai_management.lab.as_root import ask_for_sudo, require_linux
from pai_management.lab.container import is_running
from pai_management.lab.control import (
    check_request,
    down,
    restart_machine,
    start_machine,
    stop_machine,
    up,
)
from pai_management.lab.model import CLUSTER_ID, Lab, LabMachine, current_lab, require_lab

__all__ = [
    "CLUSTER_ID",
    "Lab",
    "LabMachine",
    "ask_for_sudo",
    "check_request",
    "current_lab",
    "down",
    "expose",
    "exposed_ports",
    "is_running",
    "refuse_stale_lab",
    "require_lab",
    "require_linux",
    "restart_machine",
    "ssh_command",
    "start_machine",
    "stop_machine",
    "up",
]
