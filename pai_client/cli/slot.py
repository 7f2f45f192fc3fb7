"""`pai slot`."""

import click

from pai_client.cli import options
from pai_client.cli.listings import listing_options, print_listing
from pai_client.cli.reports import note
from pai_client.records import Json

COLUMNS = {
    "agent_id": "Agent ID",
    "resource_pools": "Resource Pool",
    "slot_id": "Slot ID",
    "enabled": "Enabled",
    "draining": "Draining",
    "allocation_id": "Allocation ID",
    "task_name": "Task Name",
    "type": "Type",
    "device": "Device",
}


@click.group()
@options.master
def slot() -> None:
    """Show the slots: the agents' cards or, where there are none, their cores."""


@slot.command("list")
@listing_options
def list_slots(as_csv: bool, as_json: bool) -> None:
    """List the slots, with the tasks that hold them."""
    agents = options.open_client().cluster_list("agents")
    rows = [_row(agent, each) for agent in agents for each in agent["slots"]]
    print_listing(COLUMNS, rows, as_csv, as_json)
    for row in () if as_csv or as_json else rows:
        if row["fault"]:
            note(f"Slot {row['slot_id']} of {row['agent_id']}: {row['fault']}")


def _row(agent: Json, each: Json) -> Json:
    return {
        "agent_id": agent["id"],
        "resource_pools": agent["pool"],
        "slot_id": each["id"],
        "enabled": not (agent["unavailable"] or each["fault"]),
        "draining": agent["isDraining"],
        "allocation_id": each["allocationId"] or ("OCCUPIED" if each["isUsed"] else "FREE"),
        "task_name": each["job"] or ("NO PERMISSIONS" if each["isUsed"] else "FREE"),
        "type": agent["slotType"],
        "device": each["device"],
        "uuid": each["uuid"],
        "fault": each["fault"],
    }
