"""For Hadoop and for Spark: which commands it has, where they come from, and what they need."""

import json
import os
import shutil
from base64 import b64decode
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pai_formats.images import REGISTRY
from pai_formats.problems import PaiError, Problem
from pai_management.bundle import obtain_bundle
from pai_management.bundle.hadoop import HADOOP_HOME
from pai_management.config import Configuration
from pai_management.config.hadoop_keys import NAME_NODE_PORT
from pai_management.images.building import Cookbook
from pai_management.images.conda import PREFIX
from pai_management.progress import Progress
from pai_management.services import Cluster
from pai_management.services.api import CONFIG_MAP, SECRET, Api
from pai_management.services.manifests import JOBS_NAMESPACE
from pai_management.tools.unpacking import unpack_folder


@dataclass(frozen=True)
class Programs:
    folder: Path
    variables: Mapping[str, str]


@dataclass(frozen=True)
class Engine:
    name: str
    commands: tuple[str, ...]
    port_on_master: Callable[[Configuration], int]
    settings_variable: str
    read_settings: Callable[[Api], Mapping[str, str]]
    """The cluster's files for clients, by name. It has none while the engine is not started."""
    obtain_programs: Callable[[Cluster, Progress, Path | None], Programs]


def _hadoop_settings(api: Api) -> Mapping[str, str]:
    return dict((api.get(CONFIG_MAP, "hadoop-configuration") or {}).get("data", {}))


def _hadoop_programs(cluster: Cluster, progress: Progress, bundle_file: Path | None) -> Programs:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which(java := f"{home}/bin/java" if home else "java"):
        fix = "Install Java 17 or later (Debian's default-jre-headless), or set JAVA_HOME to it."
        raise PaiError(Problem(f"Hadoop's commands need Java, and there is no {java}.", fix))
    architecture = cluster.config.platform_master.hardware.architecture
    bundle = obtain_bundle(
        cluster.config, architecture, progress, file=bundle_file, optional_images=["hadoop"]
    )
    return Programs(unpack_folder("hadoop", bundle.images["hadoop"], HADOOP_HOME, progress), {})


def _spark_settings(api: Api) -> Mapping[str, str]:
    files = (api.get(SECRET, "spark-client", JOBS_NAMESPACE) or {}).get("data", {})
    return {name: b64decode(content).decode() for name, content in files.items()}


def _spark_programs(cluster: Cluster, progress: Progress, _: Path | None) -> Programs:
    """All of the image's environment: a driver needs its executors' Python and packages."""
    cookbook, wanted = Cookbook(cluster.config), cluster.config.services.sections["spark"]["image"]
    recipe = str(wanted).removeprefix(f"{REGISTRY}/").removesuffix(":latest")
    if recipe not in cookbook.for_jobs:
        cause = f"Spark runs {wanted}, and there is no recipe of that to take its programs from."
        raise PaiError(Problem(cause, "Use `pai spark submit`, which runs that very image."))
    image = cookbook.build(recipe, progress)
    folder = unpack_folder("spark", image, PREFIX.lstrip("/"), progress)
    variables = {}
    for assignment in json.loads(image.config.path.read_bytes())["config"]["Env"]:
        name, value = assignment.split("=", 1)
        if name not in ("LANG", "PATH", "SHELL"):
            variables[name] = value.replace(PREFIX, str(folder))
    variables["PYSPARK_DRIVER_PYTHON"] = f"{folder}/bin/python"
    variables["PYSPARK_PYTHON"] = f"{PREFIX}/bin/python"
    # Executors call back, and this computer's own name may mean nothing to them.
    if address := cluster.fleet[cluster.config.platform_master.login].own_address:
        variables["SPARK_LOCAL_HOSTNAME"] = variables["SPARK_LOCAL_IP"] = address
    return Programs(Path(variables["SPARK_HOME"]), variables)


ENGINES = (
    Engine(
        name="hadoop",
        commands=("hadoop", "hdfs", "mapred", "yarn"),
        port_on_master=lambda _: NAME_NODE_PORT,
        settings_variable="HADOOP_CONF_DIR",
        read_settings=_hadoop_settings,
        obtain_programs=_hadoop_programs,
    ),
    Engine(
        name="spark",
        commands=("spark-submit", "pyspark"),
        port_on_master=lambda config: int(str(config.services.sections["spark"]["port"])),
        settings_variable="SPARK_CONF_DIR",
        read_settings=_spark_settings,
        obtain_programs=_spark_programs,
    ),
)
