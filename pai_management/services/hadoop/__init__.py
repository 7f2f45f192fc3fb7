"""Hadoop's services: their sizes, their configuration files, and HDFS's one formatting."""

from pai_management.services.hadoop.formatting import NAME_NODE, permit_first_format
from pai_management.services.hadoop.properties import EXCLUDED, configuration_files
from pai_management.services.hadoop.variables import hadoop_variables

__all__ = [
    "EXCLUDED",
    "NAME_NODE",
    "configuration_files",
    "hadoop_variables",
    "permit_first_format",
]
