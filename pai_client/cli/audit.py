"""`pai audit`."""

from datetime import UTC, datetime

import click

from pai_client.cli import options
from pai_client.cli.listings import listing_options, print_listing
from pai_client.records import Json

KEYS = ("time", "username", "address", "action", "target", "detail", "outcome", "error", "count")
COLUMNS = {key: key.upper() for key in KEYS}


@click.command()
@listing_options
@click.option("--user", "username", metavar="NAME", help="Only what this user did.")
@click.option("--action", metavar="NAME", help="Only this action, such as log_in.")
@click.option("--outcome", type=click.Choice(["done", "refused", "failed"]))
@click.option("--search", "keyword", metavar="TEXT", help="Part of a target, detail or address.")
@click.option("--since", metavar="DATE", help="From this date or time, such as 2027-01-31.")
@click.option("--until", metavar="DATE", help="Up to this date or time.")
@click.option("--limit", type=click.IntRange(min=1), default=100, show_default=True)
def audit(as_csv: bool, as_json: bool, limit: int, **filters: str | None) -> None:
    """Show who changed what, and who logged in, newest first. For admins. Times are in UTC."""
    entries = options.open_client().audit_entries(limit, **filters)
    print_listing(COLUMNS, [_row(entry) for entry in entries], as_csv, as_json)


def _row(entry: Json) -> Json:
    time = datetime.fromtimestamp(entry["time"] // 1000, UTC)
    return {key: entry[key] for key in KEYS} | {"time": time.isoformat()}
