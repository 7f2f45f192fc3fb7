"""The Spark cluster's workers and applications."""

from pai_platform.api.access import AnyToken
from pai_platform.api.dependencies import ConfiguredDep
from pai_platform.api.spark_master import SparkStatus, read_spark
from pai_platform.api.wire import new_router

router = new_router("spark")


@router.get("/spark")
def spark_status(caller: AnyToken, settings: ConfiguredDep) -> SparkStatus:
    return read_spark(settings)
