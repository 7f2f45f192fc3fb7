"""Kubernetes' objects for the support bundle. Secrets, ConfigMaps and users' jobs stay out."""

from collections.abc import Iterator

from pai_management.doctor.reading.objects import DEPLOYMENT, SERVICE, SYSTEM
from pai_management.services.api import DAEMON_SET, EVENT, NODE, POD, Api, Kind
from pai_management.services.manifests import NAMESPACE, Manifest

_KINDS = (POD, DEPLOYMENT, DAEMON_SET, Kind("apps/v1", "StatefulSet"), SERVICE, EVENT)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def list_objects(api: Api) -> Iterator[tuple[str, list[Manifest]]]:
    yield "nodes", [_trimmed(node) for node in api.find(NODE)]
    for kind in _KINDS:
        found = [each for space in (SYSTEM, NAMESPACE) for each in api.find(kind, namespace=space)]
        yield f"{kind.name.lower()}s", [_trimmed(each) for each in found]


def _trimmed(item: Manifest) -> Manifest:
    item["metadata"].pop("managedFields", None)
    item["metadata"].get("annotations", {}).pop(_LAST_APPLIED, None)
    item.get("status", {}).pop("images", None)
    return item
