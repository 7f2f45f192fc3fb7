"""The `registry` and `images` sections of services-configuration.yaml."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from pai_formats.images import DOCKER_HUB, HOST_PATTERN, REGISTRY
from pai_management.config.addresses import Url
from pai_management.config.logins import local_path
from pai_management.config.model import RegistrySettings, Upstream
from pai_management.config.values import Keys, OneOrMore, Port, Secret, Switch, Word, matching

_DOCKER_HUB_URL = "https://registry-1.docker.io"


def _not_our_own(host: str) -> str:
    if host == REGISTRY:
        raise ValueError("this is the cluster's own registry.", "Remove it from the list.")
    return host


RegistryHost = Annotated[
    Word,
    AfterValidator(str.lower),
    matching(HOST_PATTERN, "a registry's name", "Write it as images do: `docker.io`, `host:5000`."),
    AfterValidator(_not_our_own),
]
CudaVersion = Annotated[
    Word, matching(r"\d\d(\.\d\d?)?", "a CUDA version", "Write it like `12.9`.")
]


class UpstreamKeys(Keys):
    url: Url | None = Field(None, description="Unset: https:// and its name.")
    cache: Switch = Field(False, description="Keep what the machines pull on the master.")
    mirrors: Annotated[tuple[Url, ...], OneOrMore] = ()
    username: Word | None = None
    password: Secret | None = None
    ca_file: Word | None = None

    @model_validator(mode="after")
    def _has_a_whole_login(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("`username` and `password` go together.", "Give both, or neither.")
        return self

    def settings(self, host: str, folder: Path) -> Upstream:
        usual_url = _DOCKER_HUB_URL if host == DOCKER_HUB else f"https://{host}"
        return Upstream(
            host=host,
            url=(self.url or usual_url).rstrip("/"),
            is_cached=self.cache,
            mirrors=self.mirrors,
            username=self.username or "",
            password=self.password or "",
            ca_file=local_path(self.ca_file, folder),
        )


class RegistryKeys(Keys):
    port: Port = Field(
        RegistrySettings.port, description="On the master's loopback. Each cache takes the next."
    )
    upstreams: dict[RegistryHost, UpstreamKeys] = Field(default_factory=dict)

    def settings(self, folder: Path) -> RegistrySettings:
        upstreams = (keys.settings(host, folder) for host, keys in self.upstreams.items())
        return RegistrySettings(self.port, tuple(upstreams))


class ImagesKeys(Keys):
    cuda_versions: Annotated[tuple[CudaVersion, ...], OneOrMore] = Field(
        (), description="Each adds recipes such as `pytorch-cuda12.9`."
    )
