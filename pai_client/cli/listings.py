"""Tables that are also printed as CSV and as JSON, as Determined's are."""

import csv
import sys
from collections.abc import Mapping, Sequence

import click

from pai_client.cli import options, wishes
from pai_client.cli.output import print_json, print_table
from pai_formats.tables import as_text

listing_options = wishes.together(
    options.master,
    click.option("--csv", "as_csv", is_flag=True, help="Print CSV."),
    options.as_json,
)


def print_listing(
    columns: Mapping[str, str], rows: Sequence[Mapping[str, object]], as_csv: bool, as_json: bool
) -> None:
    """`columns` has the heading of each key that is shown. JSON has the other keys too."""
    if as_csv and as_json:
        raise click.UsageError("Give --csv or --json, not both.")
    cells = [[row[key] for key in columns] for row in rows]
    if as_json:
        print_json(rows)
    elif as_csv:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(columns.values())
        writer.writerows(map(as_text, row) for row in cells)
    else:
        print_table(list(columns.values()), cells)
