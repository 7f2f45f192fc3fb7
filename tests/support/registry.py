"""Debian's docker-registry on loopback, and tiny images in Docker's format to fill it with."""

import gzip
import hashlib
import io
import json
import subprocess
import tarfile
from contextlib import contextmanager

import httpx

from tests.support.sshd import free_port, wait_until

_DOCKER = "application/vnd.docker"


class Registry:
    def __init__(self, client):
        self.client = client
        self.url = str(client.base_url)
        self.host = self.url.removeprefix("http://")

    def push(self, path, tag, architectures=("arm64", "amd64"), note=""):
        """Several architectures get a manifest list. Returns the manifests' digests."""
        manifests = {name: self._push_image(path, tag, name, note) for name in architectures}
        if len(manifests) > 1:
            entries = [
                manifest | {"platform": {"os": "linux", "architecture": name}}
                for name, manifest in manifests.items()
            ]
            self._put_manifest(path, tag, "manifest.list", {"manifests": entries})
        return {name: manifest["digest"] for name, manifest in manifests.items()}

    def _push_image(self, path, tag, architecture, note):
        layer = tar_of({"about": f"{path} {architecture} {note}".encode()})
        rootfs = {"type": "layers", "diff_ids": [_digest(layer)]}
        config = json.dumps({"architecture": architecture, "os": "linux", "rootfs": rootfs})
        parts = {
            "config": self._put_blob(path, "container.image.v1+json", config.encode()),
            "layers": [self._put_blob(path, "image.rootfs.diff.tar.gzip", gzip.compress(layer))],
        }
        return self._put_manifest(path, tag, "manifest", parts)

    def _put_blob(self, path, kind, content):
        started = self.client.post(f"/v2/{path}/blobs/uploads/").raise_for_status()
        url = f"{started.headers['Location']}&digest={_digest(content)}"
        self.client.put(url, content=content).raise_for_status()
        return {"mediaType": f"{_DOCKER}.{kind}", "digest": _digest(content), "size": len(content)}

    def _put_manifest(self, path, tag, kind, parts):
        media_type = f"{_DOCKER}.distribution.{kind}.v2+json"
        content = json.dumps({"schemaVersion": 2, "mediaType": media_type, **parts}).encode()
        url, headers = f"/v2/{path}/manifests/{tag}", {"Content-Type": media_type}
        self.client.put(url, content=content, headers=headers).raise_for_status()
        return {"mediaType": media_type, "digest": _digest(content), "size": len(content)}


@contextmanager
def running_registry(folder, auth=None, authorization="", host="127.0.0.1"):
    """`auth` is that section of its settings, and `authorization` the header for pushing."""
    folder.mkdir(exist_ok=True)
    address, log = f"{host}:{free_port()}", folder / "log"
    settings = {
        "version": "0.1",
        "http": {"addr": address},
        "storage": {"filesystem": {"rootdirectory": str(folder)}},
    }
    (folder / "settings").write_text(json.dumps(settings | ({"auth": auth} if auth else {})))
    headers = {"Authorization": authorization} if authorization else {}
    command = ["docker-registry", "serve", folder / "settings"]
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as process,
        httpx.Client(
            base_url=f"http://{address}", headers=headers, timeout=60, trust_env=False
        ) as client,
    ):
        try:
            wait_until(lambda: process.poll() or "listening on" in log.read_text())
            assert process.poll() is None, log.read_text()
            yield Registry(client)
        finally:
            process.kill()


def tar_of(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            header = tarfile.TarInfo(name)
            header.size, header.mode = len(content), 0o755
            archive.addfile(header, io.BytesIO(content))
    return buffer.getvalue()


def _digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
