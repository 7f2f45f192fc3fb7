"""The cluster's HDFS, through WebHDFS, in the name of one of the platform's users."""

from pai_platform.hdfs.account import Account
from pai_platform.hdfs.code import pack_folder
from pai_platform.hdfs.failures import HdfsOffError
from pai_platform.hdfs.files import HdfsFiles
from pai_platform.hdfs.names import hadoop_name, is_on_hdfs, is_on_this_hdfs

__all__ = [
    "Account",
    "HdfsFiles",
    "HdfsOffError",
    "hadoop_name",
    "is_on_hdfs",
    "is_on_this_hdfs",
    "pack_folder",
]
