"""The scripts that a restore runs on the machines."""

from importlib import resources

from pai_management.cluster.shell import KUBERNETES_ENVIRONMENT, assignments

_SLOWEST_BYTES_PER_SECOND = 50_000


def script(name: str, /, **values: object) -> str:
    text = resources.files(__package__).joinpath("scripts", name).read_text(encoding="utf-8")
    return KUBERNETES_ENVIRONMENT + assignments(**values) + text


def seconds_to_send(size: int) -> int:
    return 600 + size // _SLOWEST_BYTES_PER_SECOND
