"""`pai fs`."""

import glob
import os
import posixpath
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import click
import rich.progress

from pai_client.cli import options
from pai_client.cli.output import confirm, print_json, print_table, stderr
from pai_client.cli.reports import note
from pai_client.files import FileEntry, Files
from pai_client.transfers import Progress
from pai_client.transport import RefusedError
from pai_formats.problems import PaiError, Problem
from pai_formats.sizes import readable

_MARKS = {"file": "", "folder": "/", "link": "@", "other": "="}

paths_argument = click.argument("paths", metavar="PATH...", nargs=-1, required=True)


@click.group()
@options.master
def fs() -> None:
    """List, upload, download and remove files in your home, data sets and HDFS.

    A path on the cluster is as a job sees it, such as /datasets/NAME, or relative to the home.
    One in HDFS is hdfs:///PATH, or hdfs://~/PATH in your own folder there.
    """


@fs.command()
@options.master
@click.argument("path", default="")
@options.as_json
def ls(path: str, as_json: bool) -> None:
    """List a folder. The default is your home."""
    entries = options.open_client().files.ls(path)
    if as_json:
        print_json(entries)
        return
    print_table(["SIZE", "MODIFIED", "NAME"], map(_row, entries))


@fs.command()
@options.master
@click.argument("paths", metavar="LOCAL... [REMOTE]", nargs=-1, required=True)
def put(paths: tuple[str, ...]) -> None:
    """Upload files and folders. Run it again to resume.

    They go into REMOTE, or your home. But one folder becomes REMOTE, unless that ends in `/`,
    and so does one file, unless REMOTE is a folder.
    """
    files, (sources, target) = options.open_client().files, _split(paths)
    local = [Path(source) for source in sources]
    for path in local:
        path.stat()
    goes_inside = _means_inside(sources, target) or (
        local[0].is_file() and _is_folder(files, target)
    )
    names = _distinct([Path(os.path.normpath(path.absolute())).name for path in local])
    for path, name in zip(local, names, strict=True):
        remote = posixpath.join(target, name) if goes_inside else target
        size = _with_progress(str(path), partial(files.put, path, remote))
        note(f"Sent {path} to {files.stat(remote).path} ({readable(size)}).")


@fs.command()
@options.master
@click.argument("paths", metavar="REMOTE... [LOCAL]", nargs=-1, required=True)
def get(paths: tuple[str, ...]) -> None:
    """Download files and folders. Run it again to resume.

    They go into LOCAL, or the current folder, by the same rules as for `put`.
    """
    files, (sources, target) = options.open_client().files, _split(paths)
    entries = [files.stat(source) for source in sources]
    goes_inside = _means_inside(sources, target) or (
        entries[0].kind != "folder" and Path(target).is_dir()
    )
    for entry, name in zip(entries, _distinct([entry.name for entry in entries]), strict=True):
        local = Path(target, name) if goes_inside else Path(target)
        size = _with_progress(entry.path, partial(files.get, entry.path, local))
        note(f"Fetched {entry.path} to {local} ({readable(size)}).")


@fs.command()
@options.master
@paths_argument
def cat(paths: tuple[str, ...]) -> None:
    """Write files to standard output.

    In quotes, a `*` in a file's name matches any text: 'hdfs://~/result/part-*'.
    """
    files = options.open_client().files
    for path in [path for pattern in paths for path in _matching(files, pattern)]:
        sys.stdout.buffer.writelines(files.read(path))
    sys.stdout.buffer.flush()


@fs.command()
@options.master
@paths_argument
@click.option("-r", "--recursive", is_flag=True, help="Folders too, with all that is in them.")
@options.assume_yes
def rm(paths: tuple[str, ...], recursive: bool, assume_yes: bool) -> None:
    """Erase files for good. It asks before it erases a folder."""
    files = options.open_client().files
    entries = {entry.path: entry for entry in map(files.stat, paths)}
    if folders := [path for path, entry in entries.items() if entry.kind == "folder"]:
        if not recursive:
            raise PaiError(Problem(f"{folders[0]} is a folder.", "Add -r to erase all of it."))
        confirm(f"Erase {', '.join(folders)}, with all that is inside?", assume_yes)
    # Backwards, a file comes before the folder that holds it.
    for path in sorted(entries, reverse=True):
        files.remove(path, recursive=recursive)


@fs.command("drop-uploads")
@options.master
def drop_uploads() -> None:
    """Free the quota that your unfinished uploads take. They can then not be resumed."""
    note(f"Freed {readable(options.open_client().files.drop_uploads())}.")


def _row(entry: FileEntry) -> list[str]:
    name = entry.name if entry.name.isprintable() else repr(entry.name)
    size = readable(entry.size) if entry.kind == "file" else ""
    return [size, f"{entry.modified_at.astimezone():%Y-%m-%d %H:%M}", name + _MARKS[entry.kind]]


def _split(paths: Sequence[str]) -> tuple[Sequence[str], str]:
    sources, target = (paths, ".") if len(paths) == 1 else (paths[:-1], paths[-1])
    return sources, "hdfs://~/" if target.lower() in ("hdfs://", "hdfs://~") else target


def _matching(files: Files, path: str) -> list[str]:
    name = posixpath.basename(path)
    folder = path.removesuffix(name)
    if "*" not in name:
        return [path]
    pattern = "*".join(map(glob.escape, name.split("*")))
    entries = [entry for entry in files.ls(folder) if entry.kind == "file"]
    if found := [entry.path for entry in entries if fnmatchcase(entry.name, pattern)]:
        return found
    raise PaiError(
        Problem(f"No file matches {path}.", f"`pai fs ls {folder}` shows what is there.")
    )


def _means_inside(sources: Sequence[str], target: str) -> bool:
    """Unlike with cp, a folder's place does not depend on what exists: a second run must resume."""
    return len(sources) > 1 or posixpath.basename(target) in ("", ".", "..") or target == "~"


def _is_folder(files: Files, path: str) -> bool:
    try:
        return files.stat(path).kind == "folder"
    except RefusedError:
        return False


def _distinct(names: list[str]) -> list[str]:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        cause = f"Several of these are called {name}, and would overwrite each other."
        raise PaiError(Problem(cause, "Copy them to different places."))
    return names


def _with_progress(title: str, transfer: Callable[..., None]) -> int:
    """Returns the size of all the files."""
    size = 0
    with _bar(title) as show:

        def report(done: int, total: int) -> None:
            nonlocal size
            size = total
            show(done, total)

        try:
            transfer(progress=report)
        except KeyboardInterrupt:
            note("Stopped. The same command goes on from here.")
            sys.exit(130)
    return size


@contextmanager
def _bar(title: str) -> Iterator[Progress]:
    display = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.DownloadColumn(binary_units=True),
        rich.progress.TransferSpeedColumn(),
        rich.progress.TimeRemainingColumn(),
        console=stderr,
        transient=True,
    )
    task = display.add_task(title, total=None)
    with display if stderr.is_terminal else nullcontext():
        yield lambda done, total: display.update(task, completed=done, total=total)
