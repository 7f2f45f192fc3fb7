"""Agents: how each worker, and its cards, are divided among the pools."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import AfterValidator, Field

from pai_formats.documents import Document, Text, nearest
from pai_formats.gpus import AMD_RESOURCE, agent_resource, parse_visible_gpus
from pai_formats.problems import PaiError, Problem
from pai_management.config.findings import Findings
from pai_management.config.model import Agent, Machine, SlotType
from pai_management.config.sharing import DEFAULT, check_pool_name, workers_by_name
from pai_management.config.values import Choice, Count, Keys, Label, Switch, Word


def _cards(typed: str | tuple[str, ...]) -> tuple[str, ...]:
    try:
        return parse_visible_gpus(typed if isinstance(typed, str) else ",".join(typed))
    except ValueError as error:
        raise ValueError(str(error), "Write it like `0,1`. `nvidia-smi -L` lists them.") from None


VisibleGpus = Annotated[Text | tuple[Text, ...], AfterValidator(_cards)]


class AgentKeys(Keys):
    machine: Word = Field(description="A worker's name or address.")
    pool: Label | None = Field(None, description="Unset: the pool of its machine.")
    visible_gpus: VisibleGpus | None = Field(None, description="Unset: all the machine's cards.")
    slot_type: Annotated[SlotType, Choice] = "auto"
    share: Annotated[Count, Field(ge=1, le=10_000)] | None = Field(
        None, description="Its weight in the machine's cores and memory. Unset: its cards, or 1."
    )
    enabled: Switch = True


def read_agents(
    listed: Mapping[str, AgentKeys],
    pools: Mapping[str, Collection[str]],
    machines: Sequence[Machine],
    document: Document,
    findings: Findings,
) -> tuple[Agent, ...]:
    """All of them: a worker with none listed is one itself. `pools` has the machines of each."""
    workers = {machine.node_name: machine for machine in machines if machine.takes_jobs}
    pool_of = {node: pool for pool, nodes in pools.items() for node in nodes}
    nodes_called, checks = workers_by_name(machines), _Checks(document, findings)
    by_machine: dict[str, list[Agent]] = defaultdict(list)
    for name, keys in listed.items():
        if keys.pool:
            check_pool_name(keys.pool, pools, document.where(["agents", name, "pool"]), findings)
        with findings.collecting():
            where = document.where(["agents", name, "machine"])
            node = _one_worker(keys.machine, nodes_called, where, guess=len(findings.errors) < 10)
            pool = keys.pool or pool_of.get(node, DEFAULT)
            by_machine[node].append(_agent(name, keys, workers[node], pool))

    agents = [Agent(n, n, pool_of.get(n, DEFAULT)) for n in workers if n not in by_machine]
    for node, own in by_machine.items():
        enabled = [agent for agent in own if agent.is_enabled]
        if len(enabled) > 1 and not workers[node].hardware.gpus:
            own = [replace(a, slot_type="cpu") if a.slot_type == "auto" else a for a in own]
        checks.machine_is_divided_well(workers[node], [agent for agent in own if agent.is_enabled])
        agents += own
    checks.ids_are_unique(agents)
    checks.pools_have_agents(pools.keys() - {DEFAULT} - {agent.pool for agent in agents})
    return tuple(agents)


def agent_settings(agents: Sequence[Agent]) -> dict[str, dict[str, object]]:
    """For the platform, which finds whole machines by itself."""
    return {
        agent.id: {
            "machine": agent.machine,
            "pool": agent.pool,
            "slot_type": agent.slot_type,
            "gpu_resource": agent_resource(agent.id) if agent.visible_gpus else None,
            "share": agent.share,
            "is_enabled": agent.is_enabled,
        }
        for agent in agents
        if agent.is_listed
    }


def find_worker(name: str, machines: Sequence[Machine], where: str) -> str:
    """Its node name."""
    return _one_worker(name.strip(), workers_by_name(machines), where, guess=True)


def _one_worker(name: str, nodes_called: Mapping[str, list[str]], where: str, guess: bool) -> str:
    nodes = set(nodes_called.get(name.lower(), ()))
    if len(nodes) == 1:
        return nodes.pop()
    near = nearest(name, nodes_called) if guess and not nodes else None
    cause = f"{'More than one' if nodes else 'No'} machine that takes jobs is called `{name}`."
    fix = f"Did you mean `{near}`?" if near else "Give one worker's name or address."
    raise PaiError(Problem(cause, fix, where))


def _agent(name: str, keys: AgentKeys, machine: Machine, pool: str) -> Agent:
    cards = tuple(keys.visible_gpus) if keys.visible_gpus else None
    agent = Agent(name, machine.node_name, pool, keys.slot_type, cards, 1, keys.enabled, True)
    whole = machine.hardware.gpus.count if machine.hardware.gpus and agent.takes_cards else 1
    return replace(agent, share=keys.share or (len(cards) if cards else max(whole, 1)))


@dataclass(frozen=True)
class _Checks:
    document: Document
    findings: Findings

    def machine_is_divided_well(self, machine: Machine, agents: Sequence[Agent]) -> None:
        name, cores = machine.node_name, machine.hardware.cores
        if cores and len(agents) > cores:
            cause = f"{name} has {len(agents)} agents, and cores for only {cores}."
            self._refuse(agents[cores].id, "machine", cause, "Give it fewer agents.")
        holders: dict[str, str] = {}
        with_cards = [a for a in agents if self._suits(a, machine) and a.takes_cards]
        for agent in with_cards:
            if not agent.visible_gpus and len(with_cards) > 1:
                other = next(each.id for each in with_cards if each is not agent)
                cause = f"`{agent.id}` takes all the cards of {name}, so it overlaps `{other}`."
                fix = "Give each its own `visible-gpus`, or one of them `slot-type: cpu`."
                self._refuse(agent.id, "machine", cause, fix)
                return
            for card in agent.visible_gpus or ():
                if (other := holders.setdefault(card, agent.id)) != agent.id:
                    cause = f"Card {card} of {name} is given to both `{other}` and `{agent.id}`."
                    self._refuse(agent.id, "visible-gpus", cause, "Give each card to one agent.")

    def ids_are_unique(self, agents: Sequence[Agent]) -> None:
        seen: dict[str, Agent] = {}
        for agent in agents:
            if (first := seen.setdefault(agent.id.lower(), agent)) is not agent:
                cause = f"There is already an agent `{first.id}`, on {first.machine}."
                self._refuse(agent.id, "", cause, "Give each its own id. Case does not count.")

    def pools_have_agents(self, empty: Collection[str]) -> None:
        for pool in sorted(empty):
            self.findings.warn(
                self.document.where(["pools", pool]),
                f"The pool `{pool}` has no machines, so it takes no jobs.",
                "List some, give it an agent with `paictl agent up`, or remove it.",
            )

    def _suits(self, agent: Agent, machine: Machine) -> bool:
        gpus, name = machine.hardware.gpus, machine.node_name
        has = gpus and ("rocm" if gpus.resource == AMD_RESOURCE else "cuda")
        if agent.visible_gpus and not agent.takes_cards:
            cause = f"`slot-type: {agent.slot_type}` takes no cards, yet there are `visible-gpus`."
            fix = "Remove one of the two."
        elif not gpus and (agent.visible_gpus or agent.slot_type in ("cuda", "rocm")):
            cause = f"`{agent.id}` is to have cards, and the machine type of {name} has no `gpu`."
            fix = "Choose another machine, or add its cards under `machine-sku`."
        elif agent.slot_type in {"cuda", "rocm"} - {has}:
            cause, fix = f"The cards of {name} are not {agent.slot_type}'s.", f"Write `{has}`."
        elif agent.visible_gpus and has == "rocm":
            cause = (
                "ROCm's device plugin hands out any of a machine's cards, so none can be picked."
            )
            fix = "Remove `visible-gpus`: one agent takes all the cards of an AMD machine."
        else:
            self._warn_of_absent_cards(agent, machine)
            return True
        self._refuse(agent.id, "visible-gpus" if agent.visible_gpus else "slot-type", cause, fix)
        return False

    def _warn_of_absent_cards(self, agent: Agent, machine: Machine) -> None:
        """Only a warning, since a machine type counts just the commonest model."""
        count = machine.hardware.gpus.count if machine.hardware.gpus else 0
        for card in agent.visible_gpus or ():
            if re.fullmatch(r"\d{1,3}", card) and int(card) >= count:
                self.findings.warn(
                    self.document.where(["agents", agent.id, "visible-gpus"]),
                    f"{machine.node_name} is not known to have a card {card}: it has {count}.",
                    "Count them from 0.",
                )

    def _refuse(self, agent: str, key: str, cause: str, fix: str) -> None:
        self.findings.refuse(self.document.where(["agents", agent, key]), cause, fix)
