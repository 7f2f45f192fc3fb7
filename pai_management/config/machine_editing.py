"""Putting machines on a configuration's list, and taking them off."""

from collections.abc import Collection, Sequence

from pai_formats.problems import PaiError, Problem
from pai_management.config import file_names
from pai_management.config.editing import Edit, file_called, plan_rewrites
from pai_management.config.file_texts import hardware_keys, machine_entry
from pai_management.config.loading import machine_defaults
from pai_management.config.logins import LoginKeys, make_login
from pai_management.config.model import Configuration, Login, Machine
from pai_management.config.splicing import append_item, delete, scalars_at, splice
from pai_management.config.yaml_text import to_yaml

_LIST = "machine-list"


def usual_login(config: Configuration, host: str, own: LoginKeys | None = None) -> Login:
    """The login that a further entry of the list would have."""
    shared = machine_defaults(config.folder).login
    return make_login(host, own or LoginKeys(), shared, config.folder, origin="")


def plan_listing(config: Configuration, newcomers: Sequence[Machine]) -> Edit:
    if not newcomers:
        return Edit({}, config)
    known, usual = machine_defaults(config.folder).types, usual_login(config, "")
    types = {m.hardware.name: m.hardware for m in newcomers if m.hardware.name.lower() not in known}
    skus = {"machine-sku": {name: hardware_keys(each) for name, each in types.items()}}
    entries = [machine_entry(machine, usual) for machine in newcomers]

    def rewrite(text: str) -> str:
        for entry in entries:
            text = append_item(text, _LIST, entry)
        return splice(text, skus)

    by_hand = "Add the machines to it by hand, and run this again."
    edit = plan_rewrites(config, {_list_name(config, by_hand): rewrite}, by_hand, to_yaml(skus))
    if changed := next((m for m in config.machines if m not in edit.outcome.machines), None):
        cause = "It has its roles only because it is alone, and would lose some."
        fix = 'Give it `k8s-role: master`, `pai-master: "true"` and `pai-worker: "true"`.'
        raise PaiError(Problem(cause, fix, changed.login.origin))
    return edit


def plan_unlisting(config: Configuration, leaving: Collection[Machine]) -> Edit:
    """Also drops what the services' file says of them: their agents, disks and places in pools."""
    positions = [index for index, machine in enumerate(config.machines) if machine in leaving]
    if not positions:
        return Edit({}, config)
    staying = [machine for machine in config.machines if machine not in leaving]
    names = _names_of(leaving) - _names_of(staying)

    def rewrite_list(text: str) -> str:
        for index in reversed(positions):
            text = delete(text, [_LIST, index])
        return text

    by_hand = "Take the machines out of it by hand, and run this again."
    # In this order, since the services may say nothing of a machine that is listed.
    rewrites = {
        file_names.SERVICES: lambda text: _without_mentions(text, names),
        _list_name(config, by_hand): rewrite_list,
    }
    return plan_rewrites(config, rewrites, by_hand)


def _without_mentions(text: str, names: Collection[str]) -> str:
    def is_gone(name: str) -> bool:
        return name.strip().lower() in names

    for name in filter(is_gone, scalars_at(text, ["storage", "disks"])):
        text = delete(text, ["storage", "disks", name])
    for agent in scalars_at(text, ["agents"]):
        if any(map(is_gone, scalars_at(text, ["agents", agent, "machine"]))):
            text = delete(text, ["agents", agent])
    for pool in scalars_at(text, ["pools"]):
        members = scalars_at(text, ["pools", pool, "machines"])
        if members and all(map(is_gone, members)):
            text = splice(text, {"pools": {pool: {"machines": []}}})
            continue
        for index in reversed([index for index, name in enumerate(members) if is_gone(name)]):
            text = delete(text, ["pools", pool, "machines", index])
    return text


def _names_of(machines: Collection[Machine]) -> set[str]:
    called = ((m.node_name, m.hostname, m.address, m.hardware.name) for m in machines)
    return {name.lower() for names in called for name in names}


def _list_name(config: Configuration, by_hand: str) -> str:
    for name in (file_names.MACHINES, file_names.LAYOUT):
        if file_called(name, config).exists():
            return name
    table = file_called(file_names.WORKER_TABLE, config)
    raise PaiError(Problem("paictl edits no CSV file.", by_hand, str(table)))
