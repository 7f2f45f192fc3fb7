"""quick-start.yaml: the short file from which a configuration folder is generated."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from pai_formats.documents import Document
from pai_formats.problems import Problem
from pai_management.config import checks
from pai_management.config.addresses import MAX_MACHINES, Address, expand_hosts
from pai_management.config.draft import Draft, obsolete
from pai_management.config.findings import Findings
from pai_management.config.kubernetes_file import KubernetesKeys, Resolvers
from pai_management.config.logins import LoginKeys, make_login
from pai_management.config.model import Login
from pai_management.config.services_file import AdminPassword, ClusterKeys
from pai_management.config.values import Cores, Count, HardwareSize, Switch, Word, filled_in

_SPELLINGS = {
    "login-username": "ssh-username",
    "login-password": "ssh-password",
    "cluster-dns": "dns",
}
_RETIRED = {"ssh-secret-name": obsolete("SSH keys never enter the cluster.")}
_ADDRESS = re.compile(r"[\d.]+")


def _hosts(text: str) -> str:
    expand_hosts(text)
    return text


class EntryKeys(LoginKeys):
    host: Annotated[Word, AfterValidator(_hosts)] = Field(
        description="A host name, an address, or a range like `10.0.0.10-20`."
    )
    address: Address | None = Field(None, description="The address that other machines use.")
    cores: Cores | None = Field(None, description="Offer Kubernetes no more than this.")
    memory: HardwareSize | None = Field(None, description="Offer Kubernetes no more than this.")


def _entry_keys(value: object) -> object:
    if value is None or isinstance(value, str | int | float):
        return {"host": _hosts(str(filled_in("" if value is None else str(value))))}
    return value


def _one_or_more(value: object) -> object:
    return [value] if isinstance(value, str) else value


Entry = Annotated[EntryKeys, BeforeValidator(_entry_keys, json_schema_input_type=str | EntryKeys)]


class QuickStartKeys(KubernetesKeys, ClusterKeys, LoginKeys):
    machines: Annotated[
        list[Entry], Field(min_length=1, max_length=MAX_MACHINES), BeforeValidator(_one_or_more)
    ] = Field(description="The masters come first.")
    masters: Annotated[Count, Field(ge=1)] = Field(1, description="Three survive the loss of one.")
    master_takes_jobs: Switch = False
    admin_password: AdminPassword | None = Field(None, description="Unset: generated.")
    dns: Resolvers = Field((), description="Resolvers for names outside the cluster.")


@dataclass(frozen=True)
class QuickStart:
    logins: tuple[Login, ...]
    """The masters' come first."""
    warnings: tuple[Problem, ...]
    entries: tuple[EntryKeys, ...] = field(repr=False)
    """For each login, the entry that listed it."""
    keys: QuickStartKeys = field(repr=False)
    document: Document = field(repr=False)


def read_quick_start(path: Path) -> QuickStart:
    """Uses no network, and finds whatever can be found before logging in anywhere."""
    findings = Findings()
    with findings.collecting():
        draft = Draft.of(path, findings)
        draft.move(_SPELLINGS)
        draft.retire(_RETIRED)
        keys = draft.read(QuickStartKeys)
    if findings.errors:
        raise findings.failure()
    document = draft.document
    logins, entries = _expand(keys, document, path.parent, findings)
    checks.check_logins(logins, findings)
    if keys.masters > len(logins):
        cause = f"`masters` is {keys.masters}, and `machines` lists {len(logins)}."
        findings.refuse(document.where(["masters"]), cause, "List more machines, or lower it.")
    else:
        checks.check_master_count(keys.masters, document.where(["masters"]), findings)
    findings.errors += checks.missing_key_files(logins)
    hosts = (entry.address or login.host for login, entry in zip(logins, entries, strict=True))
    addresses = [host for host in hosts if _ADDRESS.fullmatch(host)]
    checks.check_ranges(keys.settings(), addresses, len(logins), document, findings)
    checks.check_mirrors(keys.settings().bundle, document, findings)
    checks.check_data_path(
        keys.data_path, keys.etcd_data_path, document.where(["data-path"]), findings
    )
    if findings.errors:
        raise findings.failure()
    return QuickStart(tuple(logins), findings.shown_warnings(), tuple(entries), keys, document)


def _expand(
    keys: QuickStartKeys, document: Document, folder: Path, findings: Findings
) -> tuple[list[Login], list[EntryKeys]]:
    logins: list[Login] = []
    entries: list[EntryKeys] = []
    for index, entry in enumerate(keys.machines):
        origin = document.where(["machines", index])
        hosts = list(expand_hosts(entry.host))
        if len(logins) + len(hosts) > MAX_MACHINES:
            cause = f"With this entry, there are more than the limit of {MAX_MACHINES:,} machines."
            findings.refuse(origin, cause, "List fewer.")
            raise findings.failure()
        if entry.address and len(hosts) > 1:
            cause = "The machines of a range cannot share one `address`."
            findings.refuse(origin, cause, "List them one by one, or remove `address`.")
        logins += [make_login(host, entry, keys, folder, origin) for host in hosts]
        entries += [entry] * len(hosts)
    return logins, entries
