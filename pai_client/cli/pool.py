"""`pai pool`."""

import click

from pai_client.cli import options
from pai_client.cli.listings import listing_options, print_listing
from pai_client.records import Json

COLUMNS = {
    "name": "Resource Pool",
    "default_for": "Default For",
    "scheduler": "Scheduler",
    "fitting_policy": "Fitting Policy",
    "num_agents": "Agents",
    "num_slots": "Slots",
    "slots_used": "Slots Used",
    "slot_type": "Type",
    "jobs_queued": "Queued",
    "open_to": "Open To",
    "description": "Description",
}


@click.group()
@options.master
def pool() -> None:
    """Show the pools, each of which has its own agents and its own queue."""


@pool.command("list")
@listing_options
def list_pools(as_csv: bool, as_json: bool) -> None:
    """List the pools, with their slots and the jobs that wait for them."""
    pools = options.open_client().cluster_list("pools")
    print_listing(COLUMNS, [_row(each) for each in pools], as_csv, as_json)


def _row(each: Json) -> Json:
    defaults = ["compute"] * each["isDefaultCompute"] + ["aux"] * each["isDefaultAux"]
    return {
        "name": each["name"],
        "default_for": ", ".join(defaults),
        "scheduler": each["scheduler"],
        "fitting_policy": each["fit"],
        "num_agents": each["agentCount"],
        "num_slots": each["slotCount"],
        "slots_used": each["usedSlotCount"],
        "slot_type": ", ".join(each["slotTypes"]),
        "jobs_queued": each["queuedJobCount"],
        "open_to": ", ".join(each["virtualClusters"]) or "everyone",
        "description": each["description"],
    }
