"""`paictl config`: generate, check, describe and share the configuration's files."""

import importlib
import json
from pathlib import Path

import click

from pai_management.cli.options import config_path

FILE_KINDS = ("quick-start", "cluster", "kubernetes", "services")

_ELSEWHERE = {
    "generate": "cluster:generate_configuration",
    "push": "config_sync:push",
    "pull": "config_sync:pull",
    "get-id": "config_sync:get_id",
}
_OLDER_NAMES = {"update": "push", "get": "pull"}  # OpenPAI 0.8's


class ConfigGroup(click.Group):
    """Loads a command that reaches the machines only when it is wanted."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_ELSEWHERE, *super().list_commands(ctx)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if not (place := _ELSEWHERE.get(_OLDER_NAMES.get(cmd_name, cmd_name))):
            return super().get_command(ctx, cmd_name)
        module, name = place.split(":")
        command: click.Command = getattr(importlib.import_module(f"{__package__}.{module}"), name)
        return command


@click.group(cls=ConfigGroup)
def config() -> None:
    """Generate, check and share a configuration folder."""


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
    from pai_management.config.summary import AGENT_HEADINGS, HEADINGS, agent_rows, summary_rows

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
    if configuration.services.backup:
        from pai_management.services.backups import schedule_variables

        schedule_variables(configuration)  # Reads its key, and weighs the folder.
    print_table(HEADINGS, summary_rows(configuration))
    if any(agent.is_listed for agent in configuration.services.agents):
        click.echo()
        print_table(AGENT_HEADINGS, agent_rows(configuration))
    click.echo(f"The configuration of cluster {configuration.services.cluster_id} is valid.")


@config.command("import")
@config_path
@click.option("--master", type=Path, metavar="FILE", help="Determined's master.yaml.")
@click.option("--agent", "agents", type=Path, multiple=True, metavar="FILE", help="An agent.yaml.")
@click.option(
    "--machine",
    "machines",
    multiple=True,
    metavar="HOST",
    help="The worker for each --agent, in the same order, or one for them all.",
)
@click.option("--dry-run", is_flag=True, help="Show what would be set, and write nothing.")
def import_files(
    folder: Path,
    master: Path | None,
    agents: tuple[Path, ...],
    machines: tuple[str, ...],
    dry_run: bool,
) -> None:
    """Put the pools and agents of Determined's files into services-configuration.yaml.

    Names every key that it ignores. The file's comments and other keys stay as they are.
    """
    from pai_management.cli.output import print_warning
    from pai_management.config import file_names, load_configuration
    from pai_management.config.determined_import import read_import
    from pai_management.config.editing import file_called, plan_edit
    from pai_management.config.splicing import without_defaults
    from pai_management.config.yaml_text import to_yaml

    if not (master or agents):
        raise click.UsageError("Give --master, --agent, or both.")
    if len(machines) == 1 and agents:
        machines *= len(agents)
    if len(machines) != len(agents):
        raise click.UsageError("Give a --machine for each --agent.")
    configuration = load_configuration(folder)
    found = read_import(configuration, master, list(zip(agents, machines, strict=True)))
    edit = plan_edit(configuration, found.changes)
    file = file_called(file_names.SERVICES, configuration)
    for warning in (*found.remarks, *edit.outcome.warnings):
        print_warning(warning)
    if not edit.texts:
        click.echo(f"These files have nothing to add to {file}.")
        return
    click.echo(to_yaml(without_defaults(found.changes)))
    if dry_run:
        click.echo(f"That would be set in {file}.")
    else:
        edit.write()
        click.echo(f"That is now set in {file}. `paictl service refresh` applies it.")


@config.command()
@click.argument("kind", type=click.Choice(FILE_KINDS), required=False)
def schema(kind: str | None) -> None:
    """Print a file's JSON Schema, for an editor.

    With no file named, prints all four in one object.
    """
    from pai_management.config.schemas import json_schema

    schemas = json_schema(kind) if kind else {each: json_schema(each) for each in FILE_KINDS}
    click.echo(json.dumps(schemas, indent=2))
