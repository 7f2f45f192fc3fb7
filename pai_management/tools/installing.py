"""What `paictl cluster install-tools` does: programs, settings, and a launcher for each command."""

import shlex
import socket
from collections.abc import Collection, Mapping
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.config import Configuration
from pai_management.local_files import write_atomically
from pai_management.progress import Progress
from pai_management.services import Cluster
from pai_management.tools.engines import ENGINES, Engine, Programs

_MARK = "# `paictl cluster install-tools` replaces this file."
_SUPERUSER = "hadoop"


def install_tools(
    cluster: Cluster,
    names: Collection[str],
    folder: Path,
    progress: Progress,
    bundle_file: Path | None,
) -> list[str]:
    """With no names, those of every engine that the cluster runs. Returns the commands."""
    config = cluster.config
    wanted = [engine for engine in ENGINES if engine.name in names or not names]
    running = {engine: files for engine in wanted if (files := engine.read_settings(cluster.api))}
    if not running or (names and len(running) < len(wanted)):
        raise PaiError(*(_not_started(each, config) for each in wanted if each not in running))
    commands = [command for engine in running for command in engine.commands]
    _refuse_to_replace([folder / command for command in commands])

    for engine, files in running.items():
        programs = engine.obtain_programs(cluster, progress, bundle_file)
        settings = config.folder.absolute() / "tool-settings" / engine.name
        _write_settings(settings, files)
        for command in engine.commands:
            text = _launcher(command, programs, {engine.settings_variable: str(settings)})
            write_atomically(folder / command, text, 0o755)
        if problem := _out_of_reach(engine, config):
            progress.warn(problem)
    return commands


def _not_started(engine: Engine, config: Configuration) -> Problem:
    fix = f"Start it: paictl service start -p {config.folder} -n {engine.name}"
    return Problem(f"The cluster does not run {engine.name.capitalize()}.", fix)


def _refuse_to_replace(launchers: list[Path]) -> None:
    def is_anothers(path: Path) -> bool:
        return path.is_symlink() or (path.exists() and _MARK.encode() not in path.read_bytes())

    cause, fix = "This is not paictl's, so it was left alone.", "Name another folder with --to."
    if problems := [Problem(cause, fix, str(path)) for path in launchers if is_anothers(path)]:
        raise PaiError(*problems)


def _write_settings(folder: Path, files: Mapping[str, str]) -> None:
    """For the admin's eyes only: Spark's secret is among them."""
    for name, text in files.items():
        write_atomically(folder / name, text, 0o600)
    for path in folder.iterdir():
        if path.name not in files:
            path.unlink()


def _launcher(command: str, programs: Programs, settings: Mapping[str, str]) -> str:
    variables = {**programs.variables, **settings}
    program = shlex.quote(str(programs.folder / "bin" / command))
    gone = f"{command} is no longer in the cache. Run `paictl cluster install-tools` again."
    lines = [
        "#!/bin/sh",
        _MARK,
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
        f'export HADOOP_USER_NAME="${{HADOOP_USER_NAME:-{_SUPERUSER}}}"',
        f'[ ! -e {program} ] || exec {program} "$@"',
        f"echo {shlex.quote(gone)} >&2",
        "exit 127",
    ]
    return "\n".join(lines) + "\n"


def _out_of_reach(engine: Engine, config: Configuration) -> Problem | None:
    master, port = config.platform_master, engine.port_on_master(config)
    if master.login.jump:  # The master's address may be somebody else's on this side.
        cause = f"{engine.name.capitalize()}'s commands cannot go through a jump host."
        return Problem(cause, "Use them on a computer that reaches the machines directly.")
    try:
        socket.create_connection((master.address, port), timeout=5).close()
    except OSError as error:
        cause = f"{engine.name.capitalize()} does not answer this computer on port {port}."
        fix = f"Have the firewall admit it: paictl service start -p {config.folder}"
        return Problem(cause, fix, master.hostname, str(error))
    return None
