"""Which paictl has last started services. The cluster keeps that, so every admin sees it."""

from pai_formats.health.services import RECORD_NAMESPACE
from pai_formats.problems import PaiError
from pai_management.release import check_release, own_release
from pai_management.services.api import CONFIG_MAP, Api

_NAME = "paictl-release"


def recorded_release(api: Api) -> str | None:
    stored = api.get(CONFIG_MAP, _NAME, RECORD_NAMESPACE) or {}
    release: str | None = stored.get("data", {}).get("version")
    return release


def refuse_newer_cluster(api: Api) -> None:
    if problems := list(check_release(recorded_release(api))):
        raise PaiError(*problems)


def record_release(api: Api) -> None:
    """Comes before the first service is touched, since that one may migrate the database."""
    metadata = {"name": _NAME, "namespace": RECORD_NAMESPACE}
    data = {"format": "1", "version": own_release()}
    api.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
