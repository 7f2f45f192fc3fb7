"""Saved images, a second registry that stands for a public one, and a Docker in the lab."""

import hashlib
import json
import os
import shutil
from contextlib import contextmanager
from unittest.mock import patch

from pai_formats.registry_tokens import RegistryKeys
from tests.support.bundles import real_bundle
from tests.support.lab import run_on
from tests.support.registry import running_registry, tar_of


def saved_image(names, *layers, architecture="amd64", compress=lambda layer: layer):
    """What `docker save` writes. Each layer is a dictionary of files."""
    tars = [tar_of(layer) for layer in layers]
    diff_ids = [f"sha256:{hashlib.sha256(tar).hexdigest()}" for tar in tars]
    config = {"architecture": architecture, "os": "linux", "config": {}}
    config["rootfs"] = {"type": "layers", "diff_ids": diff_ids}
    files = {f"{number}/layer.tar": compress(tar) for number, tar in enumerate(tars)}
    manifest = [{"Config": "config.json", "RepoTags": names, "Layers": list(files)}]
    files["config.json"] = json.dumps(config).encode()
    return tar_of(files | {"manifest.json": json.dumps(manifest).encode()})


@contextmanager
def private_registry(folder, web, *paths):
    """Like Docker Hub, it wants a token. `web` hands that out, and notes who asked."""
    keys = RegistryKeys("another registry's")
    token = keys.token("anyone", {("repository", path): ["pull", "push"] for path in paths})
    web.put("token", json.dumps({"token": token}).encode())
    web.put("tokens.pem", keys.certificate.encode())
    names = {"service": "pai.internal", "issuer": "pai.internal", "realm": f"{web.url}/token"}
    auth = {"token": names | {"rootcertbundle": str(web.folder / "tokens.pem")}}
    with running_registry(folder, auth, f"Bearer {token}") as registry:
        yield registry


@contextmanager
def docker_in_lab(lab):
    """Sets DOCKER_HOST. This Docker touches neither the machine's network nor its own folder."""
    machine = lab.machines[-1]
    start = f"""
        systemd-run --quiet --collect --unit=test-docker --service-type=notify -p Delegate=yes \\
            dockerd --host=tcp://{machine.address}:2375 --tls=false --data-root=/var/tmp/docker \\
            --bridge=none --iptables=false --ip-forward=false --ip-masq=false \\
            --insecure-registry={lab.network}
    """
    try:
        run_on(machine, start)
        with patch.dict(os.environ, DOCKER_HOST=f"tcp://{machine.address}:2375"):
            yield
    finally:
        run_on(machine, "systemctl stop test-docker; rm -rf /var/tmp/docker")


def busybox():
    return next(f.blob.path for f in real_bundle().files if f.destination.endswith("/busybox"))


def write_dockerfile(folder, greeting):
    """Of an image with a shell, whose /greeting holds that word. The lab has no base to pull."""
    folder.mkdir(exist_ok=True)
    shutil.copyfile(busybox(), folder / "busybox")
    (folder / "busybox").chmod(0o755)
    (folder / "Dockerfile").write_text(
        "FROM scratch\n"
        "COPY busybox /bin/\n"
        'RUN ["/bin/busybox", "--install", "-s", "/bin"]\n'
        f"RUN echo {greeting} >/greeting\n"
    )
    return folder / "Dockerfile"
