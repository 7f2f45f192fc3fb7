"""Putting machines on a configuration's list, and taking them off."""

from collections.abc import Collection, Sequence
from functools import partial

from pai_formats.problems import PaiError, Problem
from pai_management.config import file_names
from pai_management.config.editing import Edit, Rewrite, file_called, plan_rewrites
from pai_management.config.file_texts import hardware_keys, machine_entry
from pai_management.config.loading import machine_defaults
from pai_management.config.logins import LoginKeys, make_login
from pai_management.config.model import Configuration, Login, Machine
from pai_management.config.splicing import Changes, append_item, delete, scalars_at, splice
from pai_management.config.yaml_text import to_yaml

_LIST = "machine-list"


def usual_login(config: Configuration, host: str, own: LoginKeys | None = None) -> Login:
    """The login that a further entry of the list would have."""
    shared = machine_defaults(config.folder).login
    return make_login(host, own or LoginKeys(), shared, config.folder, origin="")


def plan_listing(config: Configuration, newcomers: Sequence[Machine]) -> Edit:
    if not newcomers:
        return Edit({}, config)
    by_hand = "Add the machines to it by hand, and run this again."
    rewrites = {_list_name(config, by_hand): partial(_with_entries, config, newcomers)}
    edit = plan_rewrites(config, rewrites, by_hand, to_yaml(_new_types(config, newcomers)))
    if changed := next((m for m in config.machines if m not in edit.outcome.machines), None):
        cause = "It has its roles only because it is alone, and would lose some."
        fix = 'Give it `k8s-role: master`, `pai-master: "true"` and `pai-worker: "true"`.'
        raise PaiError(Problem(cause, fix, changed.login.origin))
    return edit


def plan_unlisting(config: Configuration, leaving: Collection[Machine]) -> Edit:
    """Also drops what the services' file says of them: their agents, disks and places in pools."""
    if not any(machine in leaving for machine in config.machines):
        return Edit({}, config)
    staying = [machine for machine in config.machines if machine not in leaving]
    names = _names_of(leaving) - _names_of(staying)
    by_hand = "Take the machines out of it by hand, and run this again."
    # In this order, since the services may say nothing of a machine that is listed.
    rewrites: dict[str, Rewrite] = {
        file_names.SERVICES: lambda text: _without_mentions(text, names),
        _list_name(config, by_hand): partial(_without_entries, config, leaving),
    }
    return plan_rewrites(config, rewrites, by_hand)


def plan_succession(config: Configuration, dead: Collection[Machine], heir: Machine) -> Edit:
    """One edit, so that the list never lacks a role. A listed heir's entry is written anew."""
    rewritten = [m for m in config.machines if m in dead or m.address == heir.address]
    others = [machine for machine in config.machines if machine not in rewritten]
    names = _names_of(dead) - _names_of([*others, heir])

    def rewrite_list(text: str) -> str:
        return _without_entries(config, rewritten, _with_entries(config, [heir], text))

    by_hand = f"By hand, list {heir.node_name} in place of the dead master, and run this again."
    rewrites = {
        file_names.SERVICES: lambda text: _without_mentions(text, names),
        _list_name(config, by_hand): rewrite_list,
    }
    edit = plan_rewrites(config, rewrites, by_hand)
    if demoted := [m for m in others if m.is_control_plane and m not in edit.outcome.masters]:
        fix = "Give each master `k8s-role: master`, and only one of them `pai-master`."
        raise PaiError(Problem("Its roles are only implied.", fix, demoted[0].login.origin))
    return edit


def _with_entries(config: Configuration, newcomers: Sequence[Machine], text: str) -> str:
    usual = usual_login(config, "")
    for machine in newcomers:
        text = append_item(text, _LIST, machine_entry(machine, usual))
    return splice(text, _new_types(config, newcomers))


def _new_types(config: Configuration, newcomers: Sequence[Machine]) -> Changes:
    known = machine_defaults(config.folder).types
    types = {m.hardware.name: m.hardware for m in newcomers if m.hardware.name.lower() not in known}
    return {"machine-sku": {name: hardware_keys(each) for name, each in types.items()}}


def _without_entries(config: Configuration, leaving: Collection[Machine], text: str) -> str:
    for index, machine in reversed(list(enumerate(config.machines))):
        if machine in leaving:
            text = delete(text, [_LIST, index])
    return text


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
