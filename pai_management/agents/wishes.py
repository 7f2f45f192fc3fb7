"""What `agent up` and `agent down` ask for, as changes to the configuration."""

from collections.abc import Mapping, Sequence

from pai_formats.documents import nearest
from pai_formats.problems import PaiError, Problem
from pai_management.config import Configuration
from pai_management.config.agent_keys import find_worker
from pai_management.config.model import Agent
from pai_management.config.splicing import Changes


def to_bring_up(
    config: Configuration, name: str | None, host: str | None, keys: Mapping[str, str | None]
) -> Changes:
    """With neither a name nor a machine, every agent that is down."""
    machine = host and find_worker(host, config.machines, f"--machine {host}")
    if not (name := name or machine):
        down = (agent for agent in config.services.agents if not agent.is_enabled)
        return {"agents": {agent.id: {"enabled": True} for agent in down}}
    known = _find(config, name)
    if known is None:
        if not machine:
            raise _not_found(config, name, "To add it, give its --machine.")
        return {"agents": {name: {"machine": machine, **keys}}}
    if machine and machine != known.machine:
        cause = f"There is already an agent `{known.id}`, on {known.machine}."
        raise PaiError(Problem(cause, "Give the new one an id of its own."))
    wanted = {**keys} if known.is_enabled else {**keys, "enabled": True}
    return {"agents": {known.id: _entry(known, wanted)} if wanted else {}}


def to_bring_down(config: Configuration, names: Sequence[str]) -> Changes:
    """With no names, every agent."""
    agents = [] if names else list(config.services.agents)
    for name in names:
        if (agent := _find(config, name)) is None:
            raise _not_found(config, name, "`paictl config check` lists them.")
        agents.append(agent)
    return {"agents": {agent.id: _entry(agent, {"enabled": False}) for agent in agents}}


def _entry(agent: Agent, keys: Mapping[str, object]) -> Mapping[str, object]:
    return keys if agent.is_listed else {"machine": agent.machine, **keys}


def _find(config: Configuration, name: str) -> Agent | None:
    return next((a for a in config.services.agents if a.id.lower() == name.lower()), None)


def _not_found(config: Configuration, name: str, fix: str) -> PaiError:
    if guess := nearest(name, (agent.id for agent in config.services.agents)):
        fix = f"Did you mean `{guess}`? {fix}"
    return PaiError(Problem(f"There is no agent `{name}`.", fix))
