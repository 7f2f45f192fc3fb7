"""Images' names, and whose they are in the cluster's registry."""

import hashlib
import re
from dataclasses import dataclass
from typing import Self

from pai_formats.problems import PaiError, Problem

REGISTRY = "pai.internal"
"""What jobs call the cluster's registry. The domain is reserved, so nobody else can answer."""
READY_IMAGES = ("python", "jupyter", "pytorch", "tensorflow", "spark")
JUPYTER_IMAGE = f"{REGISTRY}/jupyter"

DOCKER_HUB = "docker.io"
HOST_PATTERN = r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:\d{1,5})?"

_PART = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
_NAME = re.compile(
    rf"(?P<path>{_PART}(?:/{_PART})*)(?::(?P<tag>\w[\w.-]{{0,127}}))?"
    r"(?:@(?P<digest>sha256:[0-9a-f]{64}))?",
    re.ASCII,
)
_LONGEST = 400


@dataclass(frozen=True)
class ImageName:
    registry: str
    path: str
    tag: str = "latest"
    digest: str = ""

    @classmethod
    def parse(cls, text: str, registry: str = DOCKER_HUB) -> Self:
        """As Docker reads it, with `registry` for a name that begins with none."""
        rest = text.strip()
        first, slash, after = rest.partition("/")
        if slash and (re.search(r"[.:]", first) or first == "localhost"):
            registry, rest = first.lower(), after
        parts = _NAME.fullmatch(rest) if len(text) <= _LONGEST else None
        if not parts or not re.fullmatch(HOST_PATTERN, registry):
            fix = "Write it like `team/tool:1.0`: lower-case letters, digits and `._-`, then a tag."
            raise PaiError(Problem(f"{text[:80]!r} is not an image's name.", fix))
        path = parts["path"]
        if registry == DOCKER_HUB and "/" not in path:
            path = f"library/{path}"
        return cls(registry, path, parts["tag"] or "latest", parts["digest"] or "")

    @property
    def version(self) -> str:
        return self.digest or self.tag

    def __str__(self) -> str:
        return f"{self.registry}/{self.path}{'@' if self.digest else ':'}{self.version}"


def is_in_cluster_registry(image: str) -> bool:
    return image.startswith(f"{REGISTRY}/")


def advice_on_missing(image: str) -> str:
    if not is_in_cluster_registry(image):
        return (
            "Check the name, the registry's login, and that the machines can reach it. If they "
            "cannot, bring it in with `pai image push`, or an admin with `paictl image load`."
        )
    name = image.removeprefix(f"{REGISTRY}/").removesuffix(":latest")
    if name.partition("-cuda")[0] in READY_IMAGES:
        return f"An admin adds it with `paictl image push -p DIR -n {name} --prepull`."
    return "`pai image list` shows what the cluster's registry has, and `pai image push` adds more."


def folder_of(username: str) -> str:
    """The first part of a user's images' paths. No two users have the same.

    It has no dot, with which it would be taken for a registry's name.
    """
    if re.fullmatch(r"[a-z0-9]+([_-][a-z0-9]+)*", username) and username != "localhost":
        return username
    readable = "-".join(re.findall(r"[a-z0-9]+", username.lower())) or "user"
    return f"{readable}__{hashlib.sha256(username.encode()).hexdigest()[:10]}"
