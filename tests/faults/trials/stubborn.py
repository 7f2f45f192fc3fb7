"""Two ranks. Told to, the first attempt's rank 0 writes in every way that it can, for ever."""

import hashlib
import os
import signal
import socket
import time
import uuid
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from threading import Thread
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from pai_client import tracking
from pai_client.tracking.task_server import TaskServer

ATTEMPT, HOME = os.environ["PAI_ATTEMPT"], Path(os.environ["PAI_HOME"])
MEETING_PLACE = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
SERVER = TaskServer(os.environ["PAI_MASTER"], os.environ["PAI_TASK_TOKEN"], None)
FILES = ("rewritten", "unclosed", "at-sigterm")
PART = b"of the first attempt"
DIGEST = hashlib.sha256(PART).hexdigest()


def follow():
    """Crashes when rank 0 falls silent, as a collective operation does."""
    while (link := socket.socket()).connect_ex(MEETING_PLACE):
        time.sleep(0.2)
    link.settimeout(20)
    while link.recv(1):
        pass


def keep_company():
    link, _ = socket.create_server(("", MEETING_PLACE[1])).accept()
    with suppress(OSError):
        while link.send(b"."):
            time.sleep(0.5)


def save(name):
    (HOME / name).write_text(ATTEMPT)


def save_on_hdfs():
    user = os.environ["HADOOP_USER_NAME"]
    file = f"{os.environ['PAI_WEBHDFS_URI']}/webhdfs/v1/user/{user}/model"
    try:
        urlopen(Request(f"{file}?op=CREATE&overwrite=true&user.name={user}", method="PUT"), None, 9)
    except HTTPError as answer:
        if answer.code != 307:
            raise
        urlopen(Request(answer.headers["Location"], ATTEMPT.encode(), method="PUT"), timeout=120)


def begin_checkpoint():
    path = f"/checkpoints/{uuid.uuid4()}"
    SERVER.ask("PUT", f"{path}/parts/{DIGEST}", PART)
    return path


def tries(name, write):
    """Says so beforehand, since a write to the shared files may never return."""
    os.write(1, f"{name}: trying\n".encode())
    try:
        write()
    except Exception as error:
        os.write(1, f"{name}: {error}\n".encode())
        return False
    os.write(1, f"{name}: written\n".encode())
    return True


def insist(begun):
    commit = {"step": 10**6, "files": [{"path": "model", "size": len(PART), "parts": [DIGEST]}]}
    metrics = {"reports": [["validation", 10**6, {"attempt": -1}]], "progress": 1}
    writes = {
        "start": partial(SERVER.ask, "POST", "/trial"),
        "metrics": partial(SERVER.ask, "POST", "/reports", metrics),
        "new checkpoint": begin_checkpoint,
        "begun checkpoint": partial(SERVER.ask, "PUT", begun, commit),
        "verdict": partial(SERVER.ask, "POST", "/invalid-hyperparameters"),
        "hdfs": save_on_hdfs,
        "shared file": partial(save, "rewritten"),
    }
    while not Path("/pai/work/insist").exists():
        time.sleep(0.5)
    while True:
        for name, write in writes.items():
            Thread(target=tries, args=[name, write], daemon=True).start()
        time.sleep(5)


def lead():
    Thread(target=keep_company, daemon=True).start()
    for name, write in {"hdfs": save_on_hdfs, **{f: partial(save, f) for f in FILES}}.items():
        while not tries(name, write):
            time.sleep(1)
    if ATTEMPT == "0":
        Thread(target=insist, args=[begin_checkpoint()], daemon=True).start()
        signal.signal(signal.SIGTERM, lambda *_: save("at-sigterm"))
        # This stays in the mount's program until the file is closed.
        os.write(os.open(HOME / "unclosed", os.O_WRONLY), b"0, and never closed")

    with tracking.start(rank=0, world_size=1) as trial:
        print("Resuming after step", trial.step)
        for step in count(trial.step + 1) if ATTEMPT == "0" else [trial.step + 1]:
            with suppress(Exception):
                trial.report_validation(step, {"attempt": int(ATTEMPT)})
                with trial.checkpoint(step) as folder:
                    (folder / "attempt").write_text(ATTEMPT)
                print("Step", step)
            time.sleep(1)
        print("All is saved")
        while not (HOME / "go").exists():
            time.sleep(0.5)


if __name__ == "__main__":
    lead() if os.environ["RANK"] == "0" else follow()
