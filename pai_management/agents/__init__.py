"""Bringing agents up and down on a running cluster."""

from pai_management.agents.applying import change_agents
from pai_management.agents.wishes import to_bring_down, to_bring_up

__all__ = ["change_agents", "to_bring_down", "to_bring_up"]
