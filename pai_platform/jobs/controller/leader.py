"""Being the one controller, and waking when there is news."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from threading import Event, Lock, Thread

import psycopg
from sqlalchemy import Connection, func, select, text
from sqlalchemy.orm import Session

from pai_platform.jobs.controller.cluster import Cluster
from pai_platform.jobs.controller.kubernetes import Kubernetes
from pai_platform.jobs.controller.loop import Controller
from pai_platform.jobs.controller.pace import Pace
from pai_platform.jobs.controller.views import read_node, read_pod
from pai_platform.jobs.rows import CHANNEL
from pai_platform.kube.mirror import Mirror
from pai_platform.settings import Settings
from pai_platform.store import UNREACHABLE, AdvisoryLock, Database, utc_now
from pai_platform.store.artifacts import ArtifactStore

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 1.0

# PostgreSQL would otherwise keep the lock of a leader whose machine has died for two hours.
_KEEPALIVES = "SET tcp_keepalives_idle=5; SET tcp_keepalives_interval=2; SET tcp_keepalives_count=3"


class News:
    """Other threads say here what needs a look."""

    def __init__(self) -> None:
        self._lock, self._bell = Lock(), Event()
        self._keys: set[str] = set()

    def ring(self) -> None:
        self._bell.set()

    def about(self, *keys: str) -> None:
        with self._lock:
            self._keys.update(keys)
        self.ring()

    def wait(self, seconds: float) -> set[str]:
        self._bell.wait(seconds)
        self._bell.clear()
        with self._lock:
            keys, self._keys = self._keys, set()
        return keys


@contextmanager
def leadership(database: Database) -> Iterator[Session]:
    """Waits for the lock, and gives a session on the very connection that holds it.

    So a leader that has lost the lock cannot write, however late it finds out.
    """
    with _private_connection(database) as connection:
        connection.execute(text(_KEEPALIVES))
        while not connection.scalar(select(func.pg_try_advisory_lock(AdvisoryLock.LEADER.value))):
            connection.commit()
            time.sleep(0.25)
        connection.commit()
        with Session(connection, expire_on_commit=False, autoflush=False) as session:
            yield session


def lead(
    database: Database,
    settings: Settings,
    kubernetes: Kubernetes,
    artifacts: ArtifactStore,
    on_ready: Callable[[], None],
) -> None:
    """Runs the jobs until the database goes away. All that it knew is then dropped."""
    news, cluster = News(), Cluster()
    with leadership(database) as session, ExitStack() as stack:
        logger.info("This controller leads now.")
        stack.enter_context(_listening(database, news))
        # Listed only now, so that they hold whatever an earlier leader made.
        read = partial(read_pod, job_namespace=settings.job_namespace)
        pods = stack.enter_context(closing(Mirror(kubernetes, "pods", read, news.ring)))
        nodes = stack.enter_context(closing(Mirror(kubernetes, "nodes", read_node, news.ring)))
        pods.wait_until_listed()
        nodes.wait_until_listed()
        controller = Controller(session, settings, kubernetes, artifacts, cluster, news.about)
        stack.callback(controller.close)

        on_ready()
        next_sweep, pace = 0.0, Pace(time.monotonic())
        while True:
            keys = news.wait(next_sweep - time.monotonic())
            began, worked_before = time.monotonic(), time.thread_time()
            node_changes = nodes.catch_up()
            cluster.update_nodes(node_changes)
            changed = (keys - {CHANNEL}) | cluster.update_pods(pods.catch_up())
            sweep = began >= next_sweep or bool(node_changes)
            if changed or keys or sweep:
                controller.run_pass(utc_now(), changed, read_jobs=CHANNEL in keys, sweep=sweep)
            if sweep:
                # On a large cluster, sweeps take no more than a tenth of the time.
                ended = time.monotonic()
                next_sweep = ended + max(SWEEP_SECONDS, 9 * (ended - began))
            elif rest := pace.rest_after(time.thread_time() - worked_before, time.monotonic()):
                time.sleep(rest)


@contextmanager
def _listening(database: Database, news: News) -> Iterator[None]:
    done = Event()

    def listen() -> None:
        while not done.is_set():
            try:
                with _private_connection(database) as connection:
                    connection.execute(text(f"LISTEN {CHANNEL}"))
                    connection.commit()
                    driver = connection.connection.driver_connection
                    assert isinstance(driver, psycopg.Connection)
                    while not done.is_set():
                        for notice in driver.notifies(timeout=1):
                            news.about(CHANNEL, notice.payload)
            except (psycopg.Error, *UNREACHABLE):
                done.wait(1)  # Sweeps notice new jobs meanwhile.

    Thread(target=listen, name="listen", daemon=True).start()
    try:
        yield
    finally:
        done.set()


@contextmanager
def _private_connection(database: Database) -> Iterator[Connection]:
    """Closed for good afterwards: in the pool it would keep its lock or its notifications."""
    with database.engine.connect() as connection:
        try:
            yield connection
        finally:
            connection.invalidate()
