"""`pai logout`."""

import click

from pai_client.cli import options
from pai_client.client import Client
from pai_client.logins import Login, load_logins, save_logins
from pai_client.transport import RefusedError, UnavailableError
from pai_formats.problems import PaiError, Problem


@click.command()
@options.master
def logout() -> None:
    """End the saved login: forget its token, and have the server revoke it."""
    logins = load_logins()
    url = logins.url_for(options.chosen_master())
    saved = logins.by_url.get(url, Login())
    if saved.token is None:
        click.echo(f"Not logged in to {url}.")
        return
    token, saved.token = saved.token, None
    save_logins(logins)
    try:
        with Client(url, token=token, trust=logins.ca_file_for(url)) as client:
            client.logout()
    except RefusedError:
        pass  # It had expired, or was revoked already.
    except UnavailableError as error:
        cause = "The token is forgotten here, but the server could not be told to revoke it."
        raise PaiError(Problem(cause, "It expires by itself.", detail=str(error))) from None
    click.echo(f"Logged out of {url}.")
