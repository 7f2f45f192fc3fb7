"""Users, experiments and agents in the shapes that Determined's `det` reads."""

from typing import Any

from pai_client import VERSION
from pai_platform import accounts, experiments
from pai_platform.api.access import Viewer
from pai_platform.jobs import agents

Json = dict[str, Any]
STATES = {"stopping": "STOPPING_CANCELED", "errored": "ERROR"}
"""Where Determined's name is not ours."""


def user_view(user: accounts.User) -> Json:
    return {"username": user.name, "admin": user.is_admin, "active": True}


def experiment_view(summary: experiments.ExperimentSummary) -> Json:
    return {
        "id": summary.id,
        "name": summary.name,
        "username": summary.username,
        "state": f"STATE_{STATES.get(summary.state, summary.state.upper())}",
        "progress": summary.progress,
        "startTime": summary.created_at,
        "endTime": summary.ended_at,
        "resourcePool": summary.pool,
        "workspaceName": summary.workspace,
        "projectName": summary.project,
        "searcherType": summary.searcher,
        "numTrials": sum(summary.trial_counts.values()),
        # `det` insists on these, and shows none but the first.
        "archived": False,
        "config": {},
        "originalConfig": "",
        "jobId": "",
        "projectId": 1,
        "projectOwnerId": 1,
    }


def agent_view(agent: agents.AgentStatus, viewer: Viewer) -> Json:
    def container(task: agents.Holder) -> Json:
        is_shown = viewer.sees(task.user)
        return {
            "id": task.pod * is_shown,
            "state": "STATE_RUNNING",
            "permissionDenied": not is_shown,
        }

    slots = {
        str(slot.index): {
            "id": str(slot.index),
            "enabled": not (agent.unavailable or slot.fault),
            "draining": agent.is_draining,
            "device": {"brand": slot.device, "type": f"TYPE_{agent.slot_type.upper()}"},
            "container": slot.holder and container(slot.holder),
        }
        for slot in agent.slots
    }
    return {
        "id": agent.id,
        "version": VERSION,
        "registeredTime": agent.registered_at,
        "resourcePools": [agent.pool],
        "addresses": [agent.address],
        "enabled": not agent.unavailable,
        "draining": agent.is_draining,
        "slots": slots,
        "containers": {str(n): container(task) for n, task in enumerate(agent.holders)},
        "slotStats": {"brandStats": {}, "typeStats": {}},
    }
