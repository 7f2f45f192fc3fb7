"""`pai spark`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from pai_client.cli import options, submitting, wishes
from pai_client.cli.output import print_json, print_table
from pai_client.cli.reports import note
from pai_client.files import Files
from pai_client.ignoring import code_paths
from pai_client.spark import SparkCluster, fit_executors
from pai_formats.problems import PaiError, Problem

_FILE_LISTS = ("py_files", "files", "jars", "archives")
_SHORT_FOR = {
    "executor_cores": "spark.executor.cores",
    "executor_memory": "spark.executor.memory",
    "total_executor_cores": "spark.cores.max",
}
_THE_PLATFORMS = ("spark.master", "spark.submit.deployMode", "spark.authenticate")
_STILL_ON = (
    '[ -e "$SPARK_CONF_DIR/spark-env.sh" ] || '
    "{ echo 'Spark was stopped while this job waited.' >&2; exit 1; }"
)


@click.group()
@options.master
def spark() -> None:
    """Run applications on the Spark cluster."""


def _properties(_: click.Context, __: click.Parameter, entries: Sequence[str]) -> dict[str, str]:
    properties = {}
    for entry in entries:
        key, equals, value = (part.strip() for part in entry.partition("="))
        if not (equals and key.startswith("spark.")):
            raise click.BadParameter(f"Write {key!r} as spark.NAME=VALUE.")
        if key.startswith(_THE_PLATFORMS):
            raise click.BadParameter(f"The platform sets {key}. Leave it out.")
        properties[key] = value
    return properties


@spark.command(context_settings={"allow_interspersed_args": False, "show_default": True})
@click.argument("application")
@click.argument("arguments", nargs=-1)
@options.master
@click.option(
    "--cluster-size",
    metavar="N",
    type=click.IntRange(1),
    help="For TensorFlowOnSpark: N executors at once, with one task slot each. "
    "Default: the application's own --cluster_size.",
)
@click.option("--executor-cores", metavar="N", help="Default: fitted to the workers.")
@click.option("--executor-memory", metavar="SIZE", help="Its heap. Default: its cores' share.")
@click.option("--total-executor-cores", metavar="N", help="Default: all that are free.")
@click.option("--driver-cores", "cpus", metavar="N", type=click.IntRange(1), default=1)
@click.option(
    "--driver-memory",
    "memory",
    metavar="SIZE",
    default="1536M",
    callback=lambda _, __, size: wishes.mebibytes(size),
    help="Half of it is Java's heap.",
)
@click.option("--class", "main_class", metavar="NAME", help="A jar's main class.")
@click.option("--py-files", metavar="FILE,...", help="Modules and .zip files for the executors.")
@click.option("--files", metavar="FILE,...", help="Files for the executors.")
@click.option("--jars", metavar="FILE,...", help="More jars for the class path.")
@click.option("--archives", metavar="FILE,...", help="Archives that the executors unpack.")
@click.option(
    "-c", "--conf", metavar="KEY=VALUE", multiple=True, callback=_properties, help="For Spark."
)
@click.option("-n", "--name", metavar="NAME", help="Default: this folder's, with a random ending.")
@wishes.circumstances
@click.option("-d", "--detach", is_flag=True, help="Print the job's name, and do not wait.")
def submit(application: str, arguments: tuple[str, ...], detach: bool, **wished: Any) -> None:
    """Run APPLICATION, a .py or .jar file, in a copy of this folder.

    Its driver is one of your jobs: `pai job logs` shows the output, and `pai job stop` ends the
    application. Put options before APPLICATION, and its own arguments after it.

    \b
        pai spark submit --cluster-size 2 mnist.py --epochs 3
    """
    folder, file_lists = Path.cwd(), {key: wished[key] for key in _FILE_LISTS if wished[key]}
    cluster_size = _cluster_size(wished["cluster_size"], arguments)
    client = options.open_client()
    cluster = client.spark()
    properties = fit_executors(cluster.workers, _given_properties(wished), cluster_size)

    name = wished["name"] or wishes.name_after(folder)
    words = ["spark-submit", "--name", name]
    words += ["--class", wished["main_class"]] if wished["main_class"] else []
    for key, files in file_lists.items():
        found = (_for_driver(file.strip(), folder, client.files) for file in files.split(","))
        words += [f"--{key.replace('_', '-')}", ",".join(found)]
    for key, value in properties.items():
        words += ["--conf", f"{key}={value}"]
    words += [_for_driver(application, folder, client.files), *arguments]

    commands = [_STILL_ON, wishes.command_line(words)]
    job = wishes.job_file(name, commands, wished | {"image": cluster.image, "gpus": 0})
    job["taskRoles"] = {"driver": job["taskRoles"]["worker"]}
    job["extras"]["paictl"]["spark"] = True
    _tell_of_others(cluster)
    submitting.start(job, folder, detach=detach)


@spark.command()
@options.master
@options.as_json
def status(as_json: bool) -> None:
    """Show Spark's workers, and the applications that run or wait."""
    cluster = options.open_client().spark()
    if as_json:
        print_json(asdict(cluster))
        return
    workers = (
        (w.address, f"{w.used_cores} of {w.cores}", f"{w.used_memory_mib} of {w.memory_mib} MiB")
        for w in cluster.workers
    )
    print_table(["WORKER", "CORES IN USE", "HEAP IN USE"], workers)
    if cluster.applications:
        click.echo()
        rows = ((a.id, a.name, a.user, a.state, a.cores) for a in cluster.applications)
        print_table(["APPLICATION", "NAME", "USER", "STATE", "CORES"], rows)


def _given_properties(wished: Mapping[str, Any]) -> dict[str, str]:
    return {
        "spark.driver.memory": f"{max(wished['memory'] // 2, 512)}m",
        **{f"spark.executorEnv.{name}": value for name, value in wished["env"].items()},
        **wished["conf"],
        **{key: wished[option] for option, key in _SHORT_FOR.items() if wished[option]},
    }


def _cluster_size(option: int | None, arguments: Sequence[str]) -> int | None:
    """TensorFlowOnSpark's programs all take the same argument."""
    found = re.findall(
        r"\0--cluster[_-]size[=\0]([0-9]{1,9})(?=\0)", "\0".join(["", *arguments, ""])
    )
    own = int(found[-1]) if found else None
    if option and own and option != own:
        cause = f"The cluster size is {option} here, but {own} among the application's arguments."
        raise PaiError(Problem(cause, "Leave out one of the two."))
    return option or own


def _for_driver(file: str, folder: Path, files: Files) -> str:
    """How the driver finds a file. An address that Spark understands is left to Spark."""
    name, mark, alias = file.partition("#")
    if name.startswith("hdfs://~/"):
        return f"{quote(files.stat(name).path, safe=':/')}{mark}{alias}"
    if re.match(r"[a-z][a-z0-9]+:", file):
        return file
    path = (folder / name).parent.resolve() / Path(name).name
    if not path.is_file():
        fix = "Name a file in this folder, or an hdfs:// address."
        raise PaiError(Problem("There is no such file.", fix, name))
    if not path.is_relative_to(folder):
        fix = "Submit from a folder that holds it, or put it on HDFS."
        raise PaiError(Problem("Only this folder is uploaded, and the file is outside.", fix, name))
    inner = path.relative_to(folder).as_posix()
    if path not in code_paths(folder):
        fix = f"Add the line `!{inner}` to .paiignore, and one for each ignored folder above it."
        raise PaiError(Problem("This file is ignored, so it would not be uploaded.", fix, name))
    return f"./{inner}{mark}{alias}"


def _tell_of_others(cluster: SparkCluster) -> None:
    if used := sum(worker.used_cores for worker in cluster.workers):
        total = sum(worker.cores for worker in cluster.workers)
        note(f"Other applications hold {used} of Spark's {total} cores, so this one may wait.")
