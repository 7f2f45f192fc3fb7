"""What starting services would change, found by Kubernetes' own dry run."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from pai_formats.health.diagnosis import is_ready
from pai_formats.health.objects import describe, pod_template, revision_of, spares_jobs
from pai_management.bundle import Inventory
from pai_management.config import Machine, resolve_certificate
from pai_management.config.secrets import foresee_secrets
from pai_management.progress import Progress
from pai_management.remote import for_each
from pai_management.services.access import Cluster
from pai_management.services.api import Api, ApiError, Kind, namespace_of
from pai_management.services.catalog import Service
from pai_management.services.dev_boxes import dev_boxes
from pai_management.services.images import ImageDelivery
from pai_management.services.manifests import WORKLOADS, Manifest, render_service
from pai_management.services.objects import find_objects, references, stamp_revision
from pai_management.services.records import Record
from pai_management.services.registries import Registries
from pai_management.services.starting import stored_secrets, with_free_det_port

_Key = tuple[Kind, str, str]

_AT_ONCE = 16  # As many as the API's pool has connections.


def rehearse_services(
    cluster: Cluster,
    services: Sequence[Service],
    records: Mapping[str, Record],
    inventories: Mapping[Machine, Inventory],
    progress: Progress,
    bundle_file: Path | None = None,
) -> dict[str, list[str]]:
    """For each of these services, what is not yet as it should be. Each reads on after "would"."""
    names = [service.name for service in services]
    if "pylon" in names:
        cluster = with_free_det_port(cluster, Progress())
    api, config = cluster.api, cluster.config
    images = ImageDelivery(cluster, services, bundle_file, progress)
    secrets = foresee_secrets(config, stored_secrets(api))
    certificate = resolve_certificate(config, Progress(), dry_run=True)
    admins = dev_boxes(cluster) if "job-firewall" in names else []

    def compare(service: Service) -> _Comparison:
        wanted = render_service(
            service, config, secrets, certificate, images.references(service), admins
        )
        return _Comparison.of(
            api, wanted, find_objects(api, service.name, records[service.name].kinds)
        )

    comparisons = for_each(services, compare, _AT_ONCE)
    rewritten = {key for each in comparisons for key in (*each.missing, *each.outdated)}
    found = {
        service.name: [*each.summaries(rewritten), *_sendings(images, service, inventories)]
        for service, each in zip(services, comparisons, strict=True)
    }
    # Any other change has every machine told anyway.
    if "registry" in names and not any(found.values()):
        registries = Registries(config, secrets, certificate)
        asked = [machine for machine in registries.pulling if machine in inventories]
        told = for_each(asked, lambda machine: registries.has_told(cluster.fleet[machine.login]))
        if behind := [m.node_name for m, is_told in zip(asked, told, strict=True) if not is_told]:
            found["registry"].append(f"write the registries' settings on {', '.join(behind)}")
    return found


@dataclass(frozen=True)
class _Comparison:
    wanted: Mapping[_Key, Manifest]
    live: Mapping[_Key, Manifest]
    outdated: Collection[_Key]

    @classmethod
    def of(cls, api: Api, manifests: list[Manifest], objects: list[Manifest]) -> "_Comparison":
        wanted, live = ({_key(item): item for item in items} for items in (manifests, objects))
        return cls(
            wanted, live, [k for k in wanted if k in live and _differs(api, wanted[k], live[k])]
        )

    @property
    def missing(self) -> list[_Key]:
        return [key for key in self.wanted if key not in self.live]

    def summaries(self, rewritten: Collection[_Key]) -> Iterator[str]:
        settled = [
            self.live[key]
            for key, item in self.wanted.items()
            if item["kind"] in WORKLOADS and key in self.live and key not in self.outdated
        ]
        groups = {
            "create": [self.wanted[key] for key in self.missing],
            "update": [self.wanted[key] for key in self.outdated],
            "delete": [item for key, item in self.live.items() if key not in self.wanted],
            "restart": [item for item in settled if _reads_any(item, rewritten)],
            "replace, where no job runs, the older pods of": list(filter(_has_spared, settled)),
            "wait for": [item for item in settled if not is_ready(item)],
        }
        for verb, items in groups.items():
            if items:
                yield f"{verb} {', '.join(map(describe, items))}"


def _differs(api: Api, manifest: Manifest, live: Manifest) -> bool:
    if manifest["kind"] in WORKLOADS:
        stamp_revision(api, manifest)
        if revision_of(pod_template(manifest)) != revision_of(pod_template(live)):
            return True
    try:
        return _essence(api.rehearse(manifest)) != _essence(live)
    except ApiError as error:
        if error.status not in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY):
            raise
        return True  # The real run explains the refusal.


def _essence(item: Manifest) -> Manifest:
    """Without what moves by itself."""
    metadata = {key: item["metadata"].get(key) for key in ("labels", "annotations")}
    return {**item, "metadata": metadata, "status": None}


def _reads_any(workload: Manifest, keys: Collection[_Key]) -> bool:
    namespace = namespace_of(workload)
    return any((kind, namespace, name) in keys for kind, name in references(pod_template(workload)))


def _has_spared(workload: Manifest) -> bool:
    status = workload.get("status", {})
    is_behind = status.get("updatedNumberScheduled", 0) < status.get("desiredNumberScheduled", 0)
    return spares_jobs(workload) and is_behind


def _sendings(
    images: ImageDelivery, service: Service, inventories: Mapping[Machine, Inventory]
) -> Iterator[str]:
    receivers: dict[str, list[str]] = {}
    for name, machine in images.lacking(service, inventories):
        receivers.setdefault(name, []).append(machine.node_name)
    for name, nodes in receivers.items():
        yield f"send the {name} image to {', '.join(dict.fromkeys(nodes))}"


def _key(item: Manifest) -> _Key:
    return Kind.of(item), namespace_of(item), item["metadata"]["name"]
