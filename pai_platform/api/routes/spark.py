"""The Spark cluster's workers and applications."""

from dataclasses import asdict

from pai_platform.api.access import AnyToken
from pai_platform.api.dependencies import ConfiguredDep
from pai_platform.api.wire import Wire, new_router
from pai_platform.jobs.spark import read_spark

router = new_router("spark")


class SparkWorker(Wire):
    address: str
    cores: int
    used_cores: int
    memory_mib: int
    used_memory_mib: int


class SparkApplication(Wire):
    id: str
    name: str
    user: str
    state: str
    cores: int


class SparkStatus(Wire):
    url: str
    image: str
    workers: list[SparkWorker]
    applications: list[SparkApplication]


@router.get("/spark")
def spark_status(caller: AnyToken, settings: ConfiguredDep) -> SparkStatus:
    return SparkStatus(image=settings.spark.image, **asdict(read_spark(settings)))
