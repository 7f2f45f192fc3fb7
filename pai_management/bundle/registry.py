"""Pulls images from a registry, or from the mirror that stands for all of them."""

import base64
import hashlib
import json
import os
import re
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import httpx

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.download import NotOnMirrorError, Server
from pai_management.bundle.lock_file import Package
from pai_management.bundle.mirrors import Mirror
from pai_management.bundle.model import Blob, Image
from pai_management.bundle.oci import MANIFEST_TYPE
from pai_management.bundle.workshop import Workshop

KUBERNETES_REGISTRY = "registry.k8s.io"

_ACCEPTED_TYPES = (
    MANIFEST_TYPE,
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)
_SETTING = "registry-mirror in kubernetes-configuration.yaml"


def repository_prefix(workshop: Workshop, registry: str) -> str:
    """What image names begin with: the mirror, if there is one."""
    return _address(workshop, registry).partition("://")[2]


def pull_image(workshop: Workshop, registry: str, path: str, tag: str, *other_paths: str) -> Image:
    """Named after `path`. A mirror may hold it there or at one of `other_paths`."""
    reference = f"{repository_prefix(workshop, registry)}/{path}:{tag}"
    name = path.rpartition("/")[2]
    paths = (path, *other_paths)
    try:
        [pin] = workshop.pin(
            f"{name} image",
            (registry, name, tag),
            lambda: [_Repository.holding(workshop, registry, paths, tag).pin(name, tag)],
        )

        def pull() -> dict[str, Blob]:
            workshop.require_network(reference)
            digest = f"sha256:{pin.sha256}"
            return _Repository.holding(workshop, registry, paths, digest).pull(reference, digest)

        blobs = workshop.make(f"Pull {reference}", ("image", pin.sha256), pull)
    except PaiError as error:
        named = (replace(p, cause=f"Cannot pull {reference}. {p.cause}") for p in error.problems)
        raise PaiError(*named) from None
    manifest, config, *layers = blobs.values()
    return Image(reference, manifest, config, tuple(layers))


class _Repository:
    def __init__(self, workshop: Workshop, server: Server, path: str) -> None:
        self._workshop = workshop
        self._server = server
        self._path = path

    @classmethod
    def holding(
        cls, workshop: Workshop, registry: str, paths: tuple[str, ...], version: str
    ) -> "_Repository":
        url = httpx.URL(_address(workshop, registry))
        host = url.netloc.decode()
        mirror = Mirror(f"{url.scheme}://{host}", _SETTING, login_hint=f"run `docker login {host}`")
        server = workshop.server(mirror, _RegistryAuth(_docker_login(host)))
        *likely, last = (cls(workshop, server, f"{url.path}/{path}".strip("/")) for path in paths)
        for repository in likely:
            try:
                repository._manifest(version)
            except NotOnMirrorError:
                continue
            return repository
        return last

    def pin(self, name: str, tag: str) -> Package:
        """The manifest for the bundle's architecture, which a tag may list among others."""
        architecture = self._workshop.architecture
        content, manifest = self._manifest(tag)
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        if "manifests" in manifest:
            platforms = {
                "{os}/{architecture}".format_map(entry["platform"]): entry["digest"]
                for entry in reversed(manifest["manifests"])
                if "platform" in entry
            }
            if f"linux/{architecture}" not in platforms:
                raise self._wrong_architecture(", ".join(sorted(platforms)))
            digest = platforms[f"linux/{architecture}"]
        return Package(
            name=name, version=tag, origin="registry", path=name, sha256=self._hex(digest)
        )

    def pull(self, title: str, digest: str) -> dict[str, Blob]:
        """The manifest, the configuration and the layers, in that order."""
        content, manifest = self._manifest(digest)
        if f"sha256:{hashlib.sha256(content).hexdigest()}" != digest or "config" not in manifest:
            raise self._error(f"What it serves as {digest} is not that image's manifest.")
        parts = [manifest["config"], *manifest["layers"]]
        blobs = [self._workshop.store.add(content)]
        with self._workshop.progress.transfer(title, sum(p["size"] for p in parts)) as advance:
            for part in parts:
                sha256 = self._hex(part["digest"])
                path = f"v2/{self._path}/blobs/sha256:{sha256}"
                blobs.append(self._server.fetch(path, sha256, part["size"], advance))
        architecture = json.loads(blobs[1].path.read_bytes()).get("architecture")
        if architecture != self._workshop.architecture:
            raise self._wrong_architecture(architecture)
        return {str(position): blob for position, blob in enumerate(blobs)}

    def _manifest(self, version: str) -> tuple[bytes, dict[str, Any]]:
        headers = {"Accept": ", ".join(_ACCEPTED_TYPES)}
        content = self._server.read(f"v2/{self._path}/manifests/{version}", headers)
        try:
            manifest = json.loads(content)
        except ValueError:
            manifest = None
        if not isinstance(manifest, dict) or manifest.get("schemaVersion") != 2:
            raise self._error("Its answer is not an image manifest.")
        return content, manifest

    def _hex(self, digest: str) -> str:
        if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest):
            raise self._error("The image's manifest holds a digest that is not SHA-256.")
        return digest.removeprefix("sha256:")

    def _wrong_architecture(self, offered: str) -> PaiError:
        return self._error(f"It is there for {offered}, not for {self._workshop.architecture}.")

    def _error(self, cause: str) -> PaiError:
        return PaiError(Problem(cause, f"Check {_SETTING}.", str(self._server.mirror)))


class _RegistryAuth(httpx.Auth):
    """Answers a registry's challenge with a bearer token, or with the password if it wants that."""

    def __init__(self, login: httpx.Auth) -> None:
        self._basic = login

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        response = yield request
        # A challenge from where a redirect led, such as a blob store, earns no credentials.
        if response.status_code != httpx.codes.UNAUTHORIZED or response.url != request.url:
            return
        scheme, _, details = response.headers.get("WWW-Authenticate", "").partition(" ")
        challenge = dict(re.findall(r'(\w+)="([^"]*)"', details))
        if scheme.lower() != "bearer" or "realm" not in challenge:
            yield next(self._basic.auth_flow(request))
            return
        url = httpx.URL(challenge.pop("realm")).copy_merge_params(challenge)
        asking = httpx.Request("GET", url, extensions=request.extensions)
        answer = yield next(self._basic.auth_flow(asking))
        try:
            grant = json.loads(answer.read())
            request.headers["Authorization"] = (
                f"Bearer {grant.get('token') or grant['access_token']}"
            )
        except (ValueError, KeyError, AttributeError):
            pass  # Asked again without a token, the registry refuses, and that is reported.
        yield request


def _docker_login(host: str) -> httpx.Auth:
    """What `docker login HOST` has saved. Without that, the pull is anonymous."""
    path = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json")
    try:
        saved = json.loads(path.read_bytes())["auths"][host]["auth"]
        return httpx.BasicAuth(*base64.b64decode(saved).split(b":", 1))
    except (OSError, ValueError, KeyError, TypeError):
        return httpx.Auth()


def _address(workshop: Workshop, registry: str) -> str:
    address = (workshop.settings.registry_mirror or registry).rstrip("/")
    return address if "://" in address else f"https://{address}"
