"""Needs every service from its first moment, and tries nothing twice. Its first attempt waits."""

import os
import random
import socket
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

USER, ATTEMPT = os.environ["HADOOP_USER_NAME"], int(os.environ["PAI_ATTEMPT"])
CONTENT = random.Random(os.environ["RANK"]).randbytes(3 * 2**20)


def name(attempt):
    return f"rank-{os.environ['RANK']}-attempt-{attempt}"


def on_hdfs(attempt, operation):
    file = f"{os.environ['PAI_WEBHDFS_URI']}/webhdfs/v1/user/{USER}/{name(attempt)}"
    return f"{file}?op={operation}&user.name={USER}"


socket.gethostbyname("kubernetes.default.svc.cluster.local")
Path(os.environ["PAI_HOME"], name(ATTEMPT)).write_bytes(CONTENT)
try:
    urlopen(Request(on_hdfs(ATTEMPT, "CREATE"), method="PUT"))
except HTTPError as answer:
    assert answer.code == 307, answer.read()
    urlopen(Request(answer.headers["Location"], CONTENT, method="PUT"))

assert Path(os.environ["PAI_HOME"], name(0)).read_bytes() == CONTENT
assert urlopen(on_hdfs(0, "OPEN")).read() == CONTENT
print("Whole")
time.sleep(0 if ATTEMPT else 3600)
