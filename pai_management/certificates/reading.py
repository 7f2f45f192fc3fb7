"""Finds every certificate and its end. It needs only SSH, so it works once they have ended."""

import base64
import ssl
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

import yaml
from cryptography import x509

from pai_formats.problems import PaiError, Problem
from pai_management.cluster.local_kubectl import kubeconfig_path
from pai_management.cluster.steps.renewal import renewal_script
from pai_management.config import Configuration, Machine
from pai_management.config.certificates import certificate_path
from pai_management.remote import Connection, Fleet, for_each
from pai_management.remote.kubeconfig import context_name

Kind = Literal["authority", "control-plane", "kubelet", "kubeconfig", "platform"]

HERE = "this computer"

_HANDSHAKE_SECONDS = 10


@dataclass(frozen=True)
class Held:
    machine: str
    """A node's name, or HERE."""
    name: str
    kind: Kind
    ends_at: datetime | None
    """None if it is missing or damaged."""


@dataclass
class Reading:
    config: Configuration
    certificates: list[Held] = field(default_factory=list)
    timers: dict[str, str] = field(default_factory=dict)
    """By node that has Kubernetes: `on`, `off`, `failed` or `interrupted`."""
    unreachable: list[Problem] = field(default_factory=list)


def read_certificates(config: Configuration, fleet: Fleet) -> Reading:
    def ask(machine: Machine) -> str | PaiError:
        listing = renewal_script(machine, "list_certificates")
        try:
            return fleet[machine.login].run(listing, doing="reading its certificates").stdout
        except PaiError as error:
            return error

    reading = Reading(config)
    for machine, answer in zip(config.machines, for_each(config.machines, ask), strict=True):
        if isinstance(answer, PaiError):
            reading.unreachable += answer.problems
        elif answer:
            timer, *lines = answer.splitlines()
            reading.timers[machine.node_name] = timer
            reading.certificates += (_parse(machine, line) for line in lines)
    if config.platform_master.node_name in reading.timers:
        reading.certificates += served_by_gateway(config, fleet[config.platform_master.login])
    reading.certificates += _on_this_computer(config)
    return reading


def served_by_gateway(config: Configuration, master: Connection) -> Iterator[Held]:
    """Nothing if TLS is off, or the gateway does not run."""
    if not config.services.tls:
        return
    port = int(str(config.services.sections["pylon"]["port"]))
    with suppress(OSError, PaiError), master.forward("127.0.0.1", port) as local_port:
        served = ssl.get_server_certificate(("127.0.0.1", local_port), timeout=_HANDSHAKE_SECONDS)
        yield Held(config.platform_master.node_name, "gateway", "platform", end_of(served.encode()))


def end_of(pem: bytes) -> datetime | None:
    try:
        return min(each.not_valid_after_utc for each in x509.load_pem_x509_certificates(pem))
    except ValueError:
        return None


def _parse(machine: Machine, line: str) -> Held:
    name, _, encoded = line.partition(" ")
    kind: Kind = "control-plane"
    if name in ("ca", "etcd/ca", "front-proxy-ca"):
        kind = "authority"
    elif name.startswith("kubelet"):
        kind = "kubelet"
    return Held(machine.node_name, name, kind, end_of(base64.b64decode(encoded)))


def _on_this_computer(config: Configuration) -> Iterator[Held]:
    user = context_name(config.services.cluster_id)
    for file in dict.fromkeys((config.kubeconfig.resolve(), kubeconfig_path())):
        if pem := _client_certificate(file, user):
            yield Held(HERE, str(file), "kubeconfig", end_of(pem))
    if (own := certificate_path(config)) and own.exists():
        yield Held(HERE, str(own), "platform", end_of(own.read_bytes()))


def _client_certificate(kubeconfig: Path, user: str) -> bytes:
    """Empty if there is none, which is no fault: paictl fetches a kubeconfig when it needs one."""
    with suppress(OSError, ValueError, LookupError, TypeError, yaml.YAMLError):
        users = {each["name"]: each for each in yaml.safe_load(kubeconfig.read_bytes())["users"]}
        return base64.b64decode(users[user]["user"]["client-certificate-data"])
    return b""
