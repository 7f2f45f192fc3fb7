"""Options that several commands share."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from pai_client.client import Client


def _keep_master(context: click.Context, _: click.Parameter, value: str | None) -> None:
    # Contexts share `meta`, so the option may stand before the command's name or after it.
    if value is not None:
        context.meta["master"] = value


master = click.option(
    "-m",
    "--master",
    metavar="ADDRESS",
    expose_value=False,
    callback=_keep_master,
    help="The server. Default: $PAI_MASTER, or else that of the last login.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
assume_yes = click.option("-y", "--yes", "assume_yes", is_flag=True, help="Ask no question.")


def chosen_master() -> str | None:
    return click.get_current_context().meta.get("master")


def open_client() -> "Client":
    """A client of the chosen server, closed when the command ends."""
    from pai_client.cli.reports import show_library_warnings
    from pai_client.logins import connect

    show_library_warnings()
    return click.get_current_context().with_resource(connect(chosen_master()))
