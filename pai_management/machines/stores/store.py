"""What HDFS and the shared storage have in common."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import ClassVar

from pai_formats.problems import PaiError, Problem
from pai_management.cluster.shell import KUBERNETES_ENVIRONMENT
from pai_management.config import Machine
from pai_management.machine_paths import KUBECTL
from pai_management.machines.refreshing import running_services
from pai_management.progress import Progress
from pai_management.remote import Result
from pai_management.remote.masters import answering_master
from pai_management.services import Cluster, load_catalog
from pai_management.services.manifests import NAMESPACE


@dataclass(frozen=True)
class Assessment:
    """How a store would fare without some machines."""

    bytes_to_copy: int
    room: int
    holders: Sequence[Machine]
    """Those that stay and serve."""
    silent: Sequence[Machine]
    """Those that stay, and ought to serve."""
    unreadable: Sequence[str]
    """Files of which some part has no copy within reach."""
    is_stranded: bool
    """Some data is on those machines alone, and no other could take it."""


@dataclass(frozen=True)
class Store(ABC):
    """`cluster.config` does not list the machines that are leaving."""

    title: ClassVar[str]
    group: ClassVar[str]
    """As `service start -n` takes it."""
    index_service: ClassVar[str]
    contents_service: ClassVar[str]
    index_folder: ClassVar[str]
    contents_folder: ClassVar[str]
    """Each inside its service's data folder."""

    cluster: Cluster
    progress: Progress
    bundle_file: Path | None = None

    def is_running(self) -> bool:
        return self.index_service in running_services(self.cluster.api)

    def has_index(self) -> bool:
        """Whether there may be files, even while it is stopped."""
        index = shlex.quote(f"{self._folder_of(self.index_service)}/{self.index_folder}")
        look = f"[ ! -e {index} ] || echo there"
        return bool(self._on_master(look, f"looking for the index of {self.title}").stdout)

    @abstractmethod
    def assess(self, leaving: Sequence[Machine]) -> Assessment: ...

    @abstractmethod
    def evacuate(self, leaving: Sequence[Machine]) -> None:
        """Returns once all that these machines still serve is on the others."""

    @abstractmethod
    def forget(self, gone: Sequence[Machine]) -> None:
        """Of machines that serve no more."""

    @abstractmethod
    def give_up_unreadable(self) -> None: ...

    @abstractmethod
    def refill(self) -> None:
        """Returns once every readable file has its copies, as far as there are machines."""

    def _folder_of(self, service: str) -> str:
        config = self.cluster.config
        return load_catalog(config.folder)[service].data_folder(config)

    def _on_master(self, script: str, doing: str) -> Result:
        master = self.cluster.config.platform_master
        return self.cluster.fleet[master.login].run(script, doing=doing)

    @contextmanager
    def _get(self, address: str, port: int, path: str, seconds: int) -> Iterator[HTTPResponse]:
        """By way of the master, since the servers' ports are open to the machines alone."""
        master = self.cluster.fleet[self.cluster.config.platform_master.login]
        with master.forward(address, port) as local_port:
            connection = HTTPConnection("127.0.0.1", local_port, timeout=seconds)
            try:
                connection.request("GET", path)
                response = connection.getresponse()
                if response.status != HTTPStatus.OK:
                    raise HTTPException(f"{response.status} {response.reason}")
                yield response
            except (OSError, HTTPException) as error:
                cause = f"A server of {self.title} does not answer on port {port}."
                fix = f"See why with `paictl service status -n {self.group}`, and run this again."
                raise SilentServerError(Problem(cause, fix, address, str(error))) from None
            finally:
                connection.close()

    def _execute(
        self, container: str, command: Sequence[str], doing: str, seconds: int, stdin: str = ""
    ) -> Result:
        """`container` is `DEPLOYMENT/CONTAINER`."""
        deployment, name = container.split("/")
        there = ["-n", NAMESPACE, "exec", "-i", f"deployment/{deployment}", "-c", name, "--"]
        master = answering_master(self.cluster.config, self.cluster.fleet)
        return self.cluster.fleet[master.login].run(
            f"{KUBERNETES_ENVIRONMENT}{KUBECTL} {shlex.join([*there, *command])}",
            stdin=stdin.encode(),
            timeout=seconds,
            doing=doing,
        )


class SilentServerError(PaiError):
    pass
