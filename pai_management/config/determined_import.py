"""Determined's pools and agents, as changes to services-configuration.yaml."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pai_formats.problems import Problem
from pai_management.config.agent_keys import find_worker
from pai_management.config.determined_files import (
    AgentFile,
    Images,
    MasterFile,
    Scheduler,
    read_determined_file,
)
from pai_management.config.findings import Findings
from pai_management.config.model import Configuration
from pai_management.config.services_file import DET_PORT
from pai_management.config.sharing import DEFAULT, check_pool_name
from pai_management.config.splicing import without_defaults


@dataclass
class Import:
    changes: dict[str, Any] = field(default_factory=dict)
    remarks: list[Problem] = field(default_factory=list)
    """What is ignored, or works otherwise here."""


def read_import(
    config: Configuration, master: Path | None, agents: Sequence[tuple[Path, str]]
) -> Import:
    """Each agent's file comes with the machine that it was on."""
    found, findings = Import(), Findings()
    if master:
        with findings.collecting():
            _read_master(master, found, findings)
    if not findings.errors:
        pools = {*config.services.pool_names, *found.changes.get("pools", ())}
        for file, machine in agents:
            with findings.collecting():
                _read_agent(file, machine, config, pools, found, findings)
    if findings.errors:
        raise findings.failure()
    return found


def _read_master(file: Path, found: Import, findings: Findings) -> None:
    keys, document = read_determined_file(file, MasterFile)
    found.remarks += keys.not_read(document)
    manager = keys.resource_manager
    if manager.type != "agent":
        cause = f"`type: {manager.type}` is ignored. Give the pools agents of this cluster's own."
        found.remarks.append(Problem(cause, "", document.where(["resource_manager", "type"])))

    pools: dict[str, dict[str, object]] = {}
    for index, pool in enumerate(keys.resource_pools):
        if pool.pool_name in pools:
            where = document.where(["resource_pools", index, "pool_name"])
            findings.refuse(where, f"The pool `{pool.pool_name}` is listed twice.", "Keep one.")
        # As in Determined, a pool's own block replaces the common one whole.
        pools[pool.pool_name] = without_defaults(
            {
                "description": pool.description,
                **_scheduling(pool.scheduler or manager.scheduler),
                "default-images": _images(pool.task_container_defaults.image) or None,
            }
        )
    if not pools and manager.scheduler:
        pools[DEFAULT] = _scheduling(manager.scheduler)
    defaults = {
        "compute": manager.default_compute_resource_pool or manager.default_gpu_resource_pool,
        "aux": manager.default_aux_resource_pool or manager.default_cpu_resource_pool,
    }
    sections = {
        "pools": pools,
        "default-pools": without_defaults(defaults),
        "default-images": _images(keys.task_container_defaults.image),
        "pylon": {} if keys.port in (None, DET_PORT) else {"det-port": keys.port},
    }
    found.changes |= {name: section for name, section in sections.items() if section}


def _scheduling(scheduler: Scheduler | None) -> dict[str, object]:
    if scheduler is None:
        return {}
    if scheduler.type == "fair_share":
        return {"scheduler": "fair-share", "fit": scheduler.fitting_policy, "preemption": True}
    return {
        "scheduler": "priority",
        "fit": scheduler.fitting_policy,
        "preemption": scheduler.preemption,
        "default-priority": scheduler.default_priority,
    }


def _images(images: Images) -> dict[str, object]:
    cuda = images.cuda or images.gpu
    return without_defaults({"cpu": images.cpu, "cuda": cuda, "rocm": images.rocm})


def _read_agent(
    file: Path,
    host: str,
    config: Configuration,
    pools: Collection[str],
    found: Import,
    findings: Findings,
) -> None:
    keys, document = read_determined_file(file, AgentFile)
    found.remarks += keys.not_read(document)
    machine = find_worker(host, config.machines, f"--machine {host}")
    check_pool_name(keys.resource_pool, pools, document.where(["resource_pool"]), findings)
    name, agents = keys.agent_id or machine, found.changes.setdefault("agents", {})
    # The same id on the same machine is that agent imported again.
    others = {a.id: a.machine for a in config.services.agents if a.machine != machine}
    if other := agents[name]["machine"] if name in agents else others.get(name):
        cause = f"There is already an agent `{name}`, on {other}."
        findings.refuse(document.where(["agent_id"]), cause, "Give each its own `agent_id`.")
    agents[name] = {
        "machine": machine,
        "pool": keys.resource_pool,
        "visible-gpus": ",".join(keys.visible_gpus) if keys.visible_gpus else None,
        "slot-type": {"auto": None, "gpu": "cuda"}.get(keys.slot_type, keys.slot_type),
    }
    if keys.slot_type == "cpu":
        cause = "A CPU slot is one core here, not all of them. A pool's `cores-per-slot` sets that."
        found.remarks.append(Problem(cause, "", document.where(["slot_type"])))
