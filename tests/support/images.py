"""Saved images, and a second registry that stands for a public one."""

import hashlib
import json
from contextlib import contextmanager

from pai_formats.registry_tokens import RegistryKeys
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
