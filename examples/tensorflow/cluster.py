"""A TensorFlow cluster of one parameter server and its workers, as TF_CONFIG describes it.

The parameter server holds the variables. Each worker builds the same graph, and runs its own part.
TensorFlow's servers never end by themselves, so each worker also keeps a plain connection to the
parameter server. The workers meet over these, and once they close, the parameter server ends.
"""

import json
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow.compat.v1 as tf

MEETING_PORT = 2223
PATIENCE_SECONDS = 600


class Task:
    def __init__(self) -> None:
        config = json.loads(os.environ["TF_CONFIG"])
        self.cluster = tf.train.ClusterSpec(config["cluster"])
        self.role: str = config["task"]["type"]
        self.index: int = config["task"]["index"]
        self.worker_count: int = self.cluster.num_tasks("worker")
        self.server = tf.distribute.Server(self.cluster, self.role, self.index)


def serve_parameters(task: Task) -> None:
    """Returns when the workers have ended, however they end."""
    with socket.create_server(("", MEETING_PORT)) as door:
        workers = [door.accept()[0] for _ in range(task.worker_count)]
    print(f"Serving parameters to {len(workers)} workers.")
    while b"" not in [worker.recv(1) for worker in workers]:
        for worker in workers:
            worker.sendall(b".")
    print("The workers have ended, so the parameter server ends.")


class Worker:
    def __init__(self, task: Task) -> None:
        self.index, self.count = task.index, task.worker_count
        self.is_chief = task.index == 0
        self.share = slice(self.index, None, self.count)
        self._task = task
        self._device = f"/job:worker/task:{task.index}"
        self._line = call(task.cluster.task_address("ps", 0).rpartition(":")[0])

    @contextmanager
    def graph(self) -> Iterator[None]:
        """Variables go to the parameter server, and all other operations to this worker."""
        placer = tf.train.replica_device_setter(
            cluster=self._task.cluster, worker_device=self._device
        )
        with tf.Graph().as_default(), tf.device(placer):
            yield

    @contextmanager
    def session(self) -> Iterator[tf.Session]:
        """Begins once the chief has given the variables their first values."""
        config = tf.ConfigProto(device_filters=["/job:ps", self._device])
        with tf.Session(self._task.server.target, config=config) as session:
            if self.is_chief:
                session.run(tf.global_variables_initializer())
            self.meet()
            yield session

    def meet(self) -> None:
        """Waits until every worker has come this far."""
        self._line.sendall(b".")
        if not self._line.recv(1):
            sys.exit("The parameter server or another worker has ended early. Read their logs.")


def call(host: str) -> socket.socket:
    """The parameter server may start later than this worker, and its name resolve later still."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return socket.create_connection((host, MEETING_PORT))
        except OSError as error:
            if time.monotonic() > deadline:
                sys.exit(f"The parameter server at {host} does not answer: {error}")
            time.sleep(0.2)
