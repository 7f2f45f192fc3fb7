"""What every part of one build shares: the cache, the lock, the mirrors and the progress."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import httpx

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.download import NotOnMirrorError, Server
from pai_management.bundle.lock_file import Lock, Origin, Package
from pai_management.bundle.maven import maven_mirror
from pai_management.bundle.mirrors import Mirror, conda_forge_mirror, debian_mirror, nvidia_mirror
from pai_management.bundle.model import Blob
from pai_management.bundle.npm import npm_mirror
from pai_management.bundle.store import Store
from pai_management.config.model import BundleSettings
from pai_management.progress import Progress
from pai_management.remote import for_each

T = TypeVar("T")

RENEW_HINT = "`paictl bundle build -p DIR --update` moves to the versions that are offered now."


@dataclass
class Workshop:
    store: Store
    lock: Lock
    architecture: str
    settings: BundleSettings
    progress: Progress
    bundle_file: Path | None = None
    """When set, the network is not used."""
    unpacking: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(2))
    """Held while packages are unpacked: each decompressor takes tens of megabytes."""
    _servers: dict[Mirror, Server] = field(default_factory=dict)

    def pin(
        self, part: str, request: object, choose: Callable[[], Sequence[Package]]
    ) -> list[Package]:
        """The packages for one part of the bundle. `choose` runs only if none are locked."""

        def choose_online() -> Sequence[Package]:
            self.require_network(part)
            return choose()

        return self.lock.pin(part, (self.architecture, request), choose_online)

    def make(
        self, title: str, inputs: object, build: Callable[[], Mapping[str, Blob]]
    ) -> Mapping[str, Blob]:
        """Runs `build` as a step, unless the cache holds what it gave for these inputs."""

        def as_step() -> Mapping[str, Blob]:
            with self.progress.step(title):
                return build()

        return self.store.remember(inputs, as_step)

    def fetch(self, title: str, packages: Sequence[Package]) -> list[Blob]:
        sizes = [package.size or 0 for package in packages]
        with self.progress.transfer(title, sum(sizes) if all(sizes) else None) as advance:
            return for_each(packages, lambda package: self._fetch_one(package, advance), limit=6)

    def server(self, mirror: Mirror, auth: httpx.Auth | None = None) -> Server:
        return self._servers.setdefault(mirror, Server(mirror, self.store, auth))

    def server_of(self, origin: Origin) -> Server:
        if origin == "conda-forge":
            return self.server(conda_forge_mirror())
        if origin == "maven":
            return self.server(maven_mirror())
        if origin == "npm":
            return self.server(npm_mirror())
        if origin == "nvidia":
            return self.server(nvidia_mirror(self.settings.nvidia_mirror))
        return self.server(debian_mirror(security=origin == "debian-security"))

    def release_server(self, path: str) -> tuple[Server, str]:
        """The server and the path there, for a release file named as `host/path`."""
        setting = "download-mirror in kubernetes-configuration.yaml"
        if mirror := self.settings.download_mirror:
            return self.server(Mirror(mirror.rstrip("/"), setting)), path
        host, _, rest = path.partition("/")
        return self.server(Mirror(f"https://{host}", setting)), rest

    def require_network(self, purpose: str) -> None:
        if self.bundle_file:
            cause = f"This bundle was built for another configuration: it lacks {purpose}."
            fix = (
                "Build it from this configuration: paictl bundle build -p DIR -o FILE. "
                "For a service that the configuration does not enable, add --with NAME."
            )
            raise PaiError(Problem(cause, fix, str(self.bundle_file)))

    def close(self) -> None:
        for server in self._servers.values():
            server.close()

    def _fetch_one(self, package: Package, advance: Callable[[int], None]) -> Blob:
        if blob := self.store.find(package.sha256, package.size):
            advance(blob.size)
            return blob
        self.require_network(str(package))
        if package.origin == "releases":
            server, path = self.release_server(package.path)
        else:
            server, path = self.server_of(package.origin), package.path
        try:
            return server.fetch(path, package.sha256, package.size, advance)
        except NotOnMirrorError as error:
            [problem] = error.problems
            cause = f"The bundle is locked to {package}, which this mirror does not offer."
            if package.origin.startswith("debian"):
                cause += " Debian withdraws a package once it has published a newer one."
            fix = f"{RENEW_HINT} To keep these versions, use a bundle file made earlier."
            raise PaiError(replace(problem, cause=cause, fix=fix)) from None


def in_parallel(jobs: Iterable[Callable[[], T]]) -> list[T]:
    """Runs them all. A problem that several share, such as a dead mirror, is told once."""
    try:
        return for_each(list(jobs), lambda job: job(), limit=8)
    except PaiError as error:
        raise PaiError(*dict.fromkeys(error.problems)) from None
