"""Times 2,000 jobs on 500 simulated nodes, beside bare pods made as fast as they are accepted.

etcd, the API server and kube-scheduler are the bundle's, on loopback. PostgreSQL, the REST server
and the job controller are processes of their own, with the settings, the rate limits and the RBAC
that paictl renders by default. The nodes are only objects, so no pod ever runs, and the storage
service and HDFS are off. Neither etcd nor PostgreSQL waits for the disk.

Each side is timed from its first request until a watch has seen its last pod bound to a node.
Eight keep-alive clients send the requests. The sides take turns, on a cluster that is cleared
before each, and each first starts one pod that is not timed.

- A job has one task. Each client is another user, and so stays under the rate limits.
- A bare pod has the same image and size, and nothing else. An admin makes it, whom the API server
  never throttles, and the platform is not running meanwhile.

kube-scheduler binds both sides' pods. With kubeadm's settings it makes 50 requests a second after
a burst of 100, so neither side can take much under 38 s. The profiles say how soon all requests
were accepted, and what each side cost in processor time.
"""

import http.client
import json
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from threading import Event

from benchmarks.figures import Comparison, Cost, Figure, Growth, Profile, Target
from benchmarks.job_rate_cluster import (
    BARE_NAMESPACE,
    JOB_NAMESPACE,
    PATIENCE_SECONDS,
    Cluster,
    Platform,
    cpu_seconds,
    simulated_cluster,
)
from benchmarks.timing import peak_megabytes
from tests.support.job_texts import PYTHON, job_text, role
from tests.support.kubernetes import ADMIN_TOKEN

JOBS, NODES = 2000, 500
CLIENTS = 8
CPUS, MEMORY_MIB = 1, 128
TARGET = Target(1 / 0.7, "at most 1.43 (0.7 times their rate)")
REST_SECONDS = 2
"""In which kube-scheduler earns its burst back."""

_ONLY_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


@dataclass(frozen=True)
class Side:
    namespace: str
    connect: Callable[[], http.client.HTTPConnection]
    path: str
    tokens: Sequence[str]
    """One for each client."""
    body: Callable[[str], str]
    """Takes a name."""
    pids: Mapping[str, int]


@dataclass(frozen=True)
class Turn:
    seconds: float
    seconds_to_accept: float
    cpu_seconds: Mapping[str, float]

    def profile(self, work: str) -> Profile:
        times = f"accepted in {self.seconds_to_accept:.1f} s and bound in {self.seconds:.1f} s"
        return Profile(f"{work}, {times} (processor time)", list(self.cpu_seconds.items()))


def measure(runs: int) -> Iterator[Figure]:
    with _ending_in_order(), simulated_cluster() as cluster:
        cluster.grow_to(NODES // 10)
        _, usual = run_jobs(cluster, JOBS // 10)
        cluster.grow_to(NODES)
        turns = [(run_bare_pods(cluster, JOBS), *run_jobs(cluster, JOBS)) for _ in range(runs)]
    bare, ours, tenfold = sorted(turns, key=lambda turn: turn[1].seconds)[runs // 2]
    work = f"{JOBS:,} jobs on {NODES} simulated nodes"
    all_bare, all_ours, _ = zip(*turns, strict=True)
    bound = [[turn.seconds for turn in side] for side in (all_ours, all_bare)]
    yield Comparison(f"{work}, until all are bound", bound[0], "Bare pods", bound[1], TARGET)
    accepted = [[turn.seconds_to_accept for turn in side] for side in (all_ours, all_bare)]
    yield Comparison(
        "The same, until all are accepted", accepted[0], "Bare pods", accepted[1], TARGET
    )
    yield Growth("Jobs until their pods are bound (the job controller's memory)", usual, tenfold)
    yield ours.profile(work)
    yield bare.profile(f"{JOBS:,} bare pods")


def run_jobs(cluster: Cluster, count: int) -> tuple[Turn, Cost]:
    cluster.clear()
    with cluster.platform(CLIENTS) as platform:
        turn = _warm_turn(cluster, jobs_side(platform), count)
        megabytes = peak_megabytes(platform.pids["job controller"])
    return turn, Cost(f"{count:,} jobs on {cluster.nodes} nodes", turn.seconds, megabytes)


def run_bare_pods(cluster: Cluster, count: int) -> Turn:
    cluster.clear()
    return _warm_turn(cluster, bare_side(cluster), count)


def jobs_side(platform: Platform) -> Side:
    connect = partial(http.client.HTTPConnection, "127.0.0.1", platform.port, PATIENCE_SECONDS)
    return Side(JOB_NAMESPACE, connect, "/api/v2/jobs", platform.tokens, _job, platform.pids)


def bare_side(cluster: Cluster) -> Side:
    path, tokens = f"/api/v1/namespaces/{BARE_NAMESPACE}/pods", [ADMIN_TOKEN] * CLIENTS
    return Side(BARE_NAMESPACE, partial(_to_kubernetes, cluster), path, tokens, _bare_pod, {})


def take_turn(cluster: Cluster, side: Side, names: Sequence[str]) -> Turn:
    pids, bodies = {**cluster.plane.pids, **side.pids}, [side.body(name) for name in names]
    pods = f"/api/v1/namespaces/{side.namespace}/pods"
    version = cluster.plane.get(f"{pods}?limit=1")["metadata"]["resourceVersion"]
    with ExitStack() as cleanup:
        threads, is_over = cleanup.enter_context(ThreadPoolExecutor(CLIENTS)), Event()
        cleanup.callback(is_over.set)
        before = {name: cpu_seconds(pid) for name, pid in pids.items()}
        own_before, began = time.process_time(), time.monotonic()
        clients = [
            threads.submit(_send, side, token, bodies[number::CLIENTS], is_over)
            for number, token in enumerate(side.tokens[: len(bodies)])
        ]
        _await_bindings(cluster, pods, version, len(names), clients)
        ended, own = time.monotonic(), time.process_time() - own_before
        accepted = max(client.result() for client in clients)
    used = {name: cpu_seconds(pid) - before[name] for name, pid in pids.items()}
    return Turn(ended - began, accepted - began, used | {"client": own})


def _warm_turn(cluster: Cluster, side: Side, count: int) -> Turn:
    take_turn(cluster, side, ["warm-up"])
    time.sleep(REST_SECONDS)
    return take_turn(cluster, side, [f"rate-{number}" for number in range(count)])


def _send(side: Side, token: str, bodies: Sequence[str], is_over: Event) -> float:
    """Returns when the last was accepted."""
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    with closing(side.connect()) as connection:
        for body in bodies:
            if is_over.is_set():
                break
            connection.request("POST", side.path, body.encode(), headers)
            answer = connection.getresponse()
            said = answer.read()
            if answer.status >= 300:
                raise RuntimeError(f"{side.path} answered {answer.status}: {said.decode()}")
    return time.monotonic()


def _await_bindings(
    cluster: Cluster, path: str, version: str, count: int, clients: Sequence[Future[float]]
) -> None:
    """Each watch is short, so that a client's failure is soon noticed."""
    headers = {"Authorization": f"Bearer {ADMIN_TOKEN}", "Accept": _ONLY_METADATA}
    query = "watch=1&timeoutSeconds=5&fieldSelector=spec.nodeName!%3D"
    bound, progress_at = set[str](), time.monotonic()
    while time.monotonic() - progress_at < PATIENCE_SECONDS:
        with closing(_to_kubernetes(cluster)) as connection:
            connection.request("GET", f"{path}?{query}&resourceVersion={version}", headers=headers)
            for event in map(json.loads, connection.getresponse()):
                if event.get("type") not in ("ADDED", "MODIFIED"):
                    raise RuntimeError(f"The watch of the pods says: {event}")
                metadata = event["object"]["metadata"]
                version, progress_at = metadata["resourceVersion"], time.monotonic()
                bound.add(metadata["name"])
                if len(bound) == count:
                    return
        for client in clients:
            if client.done():
                client.result()
    raise TimeoutError(f"Only {len(bound)} of {count} pods were bound.")


def _to_kubernetes(cluster: Cluster) -> http.client.HTTPConnection:
    plane = cluster.plane
    return http.client.HTTPSConnection(plane.address, timeout=PATIENCE_SECONDS, context=plane.tls)


def _job(name: str) -> str:
    return str(job_text(role("true", cpus=CPUS, memory=MEMORY_MIB), name=name))


def _bare_pod(name: str) -> str:
    size = {"limits": {"cpu": str(CPUS), "memory": f"{MEMORY_MIB}Mi"}}
    container = {"name": "main", "image": PYTHON, "command": ["true"], "resources": size}
    spec = {"containers": [container], "restartPolicy": "Never"}
    return json.dumps({"metadata": {"name": name}, "spec": spec})


@contextmanager
def _ending_in_order() -> Iterator[None]:
    """Left alone, these signals would end this process and leave its servers running."""
    ending = (signal.SIGTERM, signal.SIGHUP)
    before = {
        each: signal.signal(each, lambda number, _: sys.exit(128 + number)) for each in ending
    }
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
