"""`pai agent`."""

from datetime import datetime

import click

from pai_client.cli import options
from pai_client.cli.listings import listing_options, print_listing
from pai_client.cli.reports import note
from pai_client.records import Json

COLUMNS = {
    "id": "Agent ID",
    "version": "Version",
    "registered_time": "Registered Time",
    "num_slots": "Slots",
    "num_containers": "Containers",
    "resource_pools": "Resource Pool",
    "enabled": "Enabled",
    "draining": "Draining",
    "addresses": "Addresses",
}


@click.group()
@options.master
def agent() -> None:
    """Show the agents: the machines, or parts of machines, that run tasks."""


@agent.command("list")
@listing_options
def list_agents(as_csv: bool, as_json: bool) -> None:
    """List the agents, and say why any of them takes no new tasks."""
    agents = options.open_client().cluster_list("agents")
    print_listing(COLUMNS, [_row(each) for each in agents], as_csv, as_json)
    for each in () if as_csv or as_json else agents:
        if each["unavailable"]:
            note(f"{each['id']} takes no new tasks: it is {each['unavailable']}.")


def _row(each: Json) -> Json:
    return {
        "id": each["id"],
        "version": each["version"],
        "registered_time": f"{datetime.fromisoformat(each['registeredAt']):%Y-%m-%d %H:%M:%S%z}",
        "num_slots": len(each["slots"]),
        "num_containers": each["taskCount"],
        "resource_pools": each["pool"],
        "enabled": not each["unavailable"],
        "draining": each["isDraining"],
        "addresses": each["address"],
        "machine": each["machine"],
        "unavailable": each["unavailable"],
    }
