"""The cluster's registry, as the admin reaches it: through SSH, with every right."""

from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from pai_client.images.archives import SavedImage
from pai_client.images.registry import TIMEOUT, Registry
from pai_formats.health.services import Switch
from pai_formats.images import ImageName
from pai_formats.problems import PaiError, Problem
from pai_formats.registry_tokens import RegistryKeys
from pai_management.bundle import Image
from pai_management.progress import Progress
from pai_management.services import Cluster
from pai_management.services.records import read_records
from pai_management.services.starting import stored_secrets

# Long, since the master's clock may not agree with this one.
_TOKEN_SECONDS = 24 * 3600


def registry_is_on(cluster: Cluster) -> bool:
    return read_records(cluster.api)["registry"].switch is Switch.ON


@contextmanager
def open_registry(cluster: Cluster) -> Iterator[Registry]:
    config, secrets = cluster.config, stored_secrets(cluster.api)
    if not secrets or not registry_is_on(cluster):
        fix = f"Start it: paictl service start -p {config.folder} -n registry"
        raise PaiError(Problem("The registry is not running.", fix))
    keys = RegistryKeys(secrets.jwt_secret)

    def token_for(scope: str) -> str:
        kind, name, actions = scope.split(":")
        return keys.token("~paictl", {(kind, name): actions.split(",")}, _TOKEN_SECONDS)

    master = cluster.fleet[config.platform_master.login]
    with (
        master.forward("127.0.0.1", config.services.registry.port) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=TIMEOUT, trust_env=False) as http,
    ):
        yield Registry(http, token_for)


def push_image(
    registry: Registry, name: ImageName, image: Image | SavedImage, progress: Progress
) -> None:
    parts = (image.config, *image.layers)
    with (
        progress.step(f"Push {name}"),
        progress.transfer(str(name), sum(part.size for part in parts)) as advance,
    ):
        registry.push(name, image.manifest, parts, advance)
