"""`paictl config`: generate, check and describe the configuration's files."""

import importlib
import json
from pathlib import Path

import click

from pai_management.cli.options import config_path

FILE_KINDS = ("quick-start", "cluster", "kubernetes", "services")


class ConfigGroup(click.Group):
    """`generate` is `cluster generate-configuration`, whose module is loaded only for it."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return ["generate", *super().list_commands(ctx)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name != "generate":
            return super().get_command(ctx, cmd_name)
        module = importlib.import_module("pai_management.cli.cluster")
        command: click.Command = module.generate_configuration
        return command


@click.group(cls=ConfigGroup)
def config() -> None:
    """Generate and check a configuration folder."""


@config.command()
@config_path
def check(folder: Path) -> None:
    """Check a configuration folder, with no network.

    Names every mistake, and every key of OpenPAI's that has no effect here.
    """
    from pai_management.cli.output import print_table, print_warning, terminal_progress
    from pai_management.config import ConfigurationError, load_configuration
    from pai_management.config.certificates import read_certificate
    from pai_management.config.secrets import read_secrets_file, weak_secrets
    from pai_management.config.summary import HEADINGS, summary_rows

    try:
        configuration = load_configuration(folder)
    except ConfigurationError as error:
        for warning in error.warnings:
            print_warning(warning)
        raise
    with terminal_progress() as progress:
        for warning in configuration.warnings:
            progress.warn(warning)
        for warning in weak_secrets(configuration, read_secrets_file(folder).admin_password):
            progress.warn(warning)
        tls = configuration.services.tls
        if tls and tls.certificate_file and tls.key_file:
            read_certificate(tls.certificate_file, tls.key_file, progress)
    print_table(HEADINGS, summary_rows(configuration))
    click.echo(f"The configuration of cluster {configuration.services.cluster_id} is valid.")


@config.command()
@click.argument("kind", type=click.Choice(FILE_KINDS), required=False)
def schema(kind: str | None) -> None:
    """Print a file's JSON Schema, for an editor.

    With no file named, prints all four in one object.
    """
    from pai_management.config.schemas import json_schema

    schemas = json_schema(kind) if kind else {each: json_schema(each) for each in FILE_KINDS}
    click.echo(json.dumps(schemas, indent=2))
