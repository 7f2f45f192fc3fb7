"""`pai login`."""

import sys
from pathlib import Path

import click

from pai_client.cli import options
from pai_client.client import Client
from pai_client.logins import Login, load_logins, save_logins
from pai_formats.problems import PaiError, Problem


@click.command()
@options.master
@click.option("-u", "--user", metavar="NAME", help="Your user name. Asked for if left out.")
@click.option(
    "--ca-file",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="The CA certificate to trust for this server, if the cluster generated its own.",
)
def login(user: str | None, ca_file: Path | None) -> None:
    """Log in to a cluster, and stay logged in.

    The password is asked for, or read from standard input when that is a file or a pipe.
    """
    logins = load_logins()
    url = logins.url_for(options.chosen_master())
    if ca_file and not url.startswith("https:"):
        cause = "A CA certificate is given, but the address has no TLS."
        raise PaiError(Problem(cause, "Start the address with https://.", url))
    ca_file = ca_file or logins.ca_file_for(url)
    user, password = _credentials(user, logins.by_url.get(url, Login()).user)
    with Client(url, trust=ca_file) as client:
        token = client.login(user, password)
        user = client.user()
    logins.latest = url
    logins.by_url[url] = Login(user, token, str(ca_file) if ca_file else None)
    save_logins(logins)
    click.echo(f"Logged in to {url} as {user}.")


def _credentials(user: str | None, last_user: str) -> tuple[str, str]:
    if sys.stdin.isatty():
        user = user or click.prompt("User name", default=last_user or None, err=True)
        return user, click.prompt("Password", hide_input=True, err=True)
    user, password = user or last_user, sys.stdin.readline().lstrip("\ufeff").rstrip("\r\n")
    if not (user and password):
        cause = "With no terminal to ask on, a user name and a password must be given."
        raise PaiError(Problem(cause, "Run `pai login -u NAME < password-file`."))
    return user, password
