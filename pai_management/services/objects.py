"""Making a service's objects in the cluster match its manifests, and taking them away."""

import hashlib
import json
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from http import HTTPStatus

from pai_formats.health.objects import (
    REVISION,
    SERVICE_LABEL,
    describe,
    pod_template,
    revision_of,
    spares_jobs,
)
from pai_formats.health.services import Switch
from pai_formats.problems import PaiError, Problem
from pai_management.services.api import CONFIG_MAP, POD, SECRET, Api, ApiError, Kind, namespace_of
from pai_management.services.catalog import Service
from pai_management.services.manifests import WORKLOADS, Manifest
from pai_management.services.records import Record, write_record

REMOVAL_SECONDS = 120
SETTINGS_REVISION = "pai/settings-revision"
# The keys under which a pod names a ConfigMap or a Secret.
REFERENCES = {
    **dict.fromkeys(["configMap", "configMapRef", "configMapKeyRef"], CONFIG_MAP),
    **dict.fromkeys(["secret", "secretRef", "secretKeyRef"], SECRET),
}


@dataclass(frozen=True)
class Applied:
    workloads: list[Manifest]
    changed: bool


def apply_service(api: Api, service: Service, manifests: list[Manifest], record: Record) -> Applied:
    # The record goes first, so that an interrupted run leaves nothing that cannot be found.
    wanted = Record(Switch.ON, record.kinds | {Kind.of(manifest) for manifest in manifests})
    if wanted != record:
        write_record(api, service.name, wanted)
    before = find_objects(api, service.name, wanted.kinds)
    after = [_apply(api, service, manifest) for manifest in sorted(manifests, key=_rank)]
    kept = {item["metadata"]["uid"] for item in after}
    remove(api, [item for item in before if item["metadata"]["uid"] not in kept])
    # `status` would miss the pods of a kind that the service no longer has.
    if (kinds := frozenset(map(Kind.of, manifests))) != wanted.kinds:
        write_record(api, service.name, Record(Switch.ON, kinds))
    workloads = [item for item in after if item["kind"] in WORKLOADS]
    return Applied(workloads, changed=_versions(before) != _versions(after))


def find_objects(api: Api, name: str, kinds: Iterable[Kind]) -> list[Manifest]:
    """Those that paictl applied. What controllers made from them may carry the label too."""
    found = (item for kind in kinds for item in api.find(kind, labels=f"{SERVICE_LABEL}={name}"))
    return [item for item in found if not item["metadata"].get("ownerReferences")]


def find_pods(api: Api, name: str) -> list[Manifest]:
    return api.find(POD, labels=f"{SERVICE_LABEL}={name}")


def remove(api: Api, objects: list[Manifest]) -> None:
    for item in sorted(objects, key=_rank, reverse=True):
        api.delete(item)
    await_removal(api, objects)


def await_removal(api: Api, objects: list[Manifest]) -> None:
    deadline = time.monotonic() + REMOVAL_SECONDS
    for item in objects:
        while (live := api.reload(item)) and live["metadata"]["uid"] == item["metadata"]["uid"]:
            if time.monotonic() > deadline:
                cause = f"{describe(item)} is still there after {REMOVAL_SECONDS} s."
                fix = "Look for a machine that is down with `paictl cluster status -p DIR`."
                raise PaiError(Problem(cause, fix, item["metadata"]["labels"][SERVICE_LABEL]))
            api.await_change(live, seconds=2)


def _apply(api: Api, service: Service, manifest: Manifest) -> Manifest:
    if manifest["kind"] in WORKLOADS:
        stamp_revision(api, manifest)
    if manifest["kind"] == "Job":
        _clear_job(api, manifest)
    try:
        return api.apply(manifest)
    except ApiError as error:
        if error.status in (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE):
            raise
        fix = f"Correct its template in {service.folder}; `paictl service render` shows the result."
        cause = f"Kubernetes refused {describe(manifest)}."
        raise PaiError(Problem(cause, fix, service.name, error.message)) from None


def stamp_revision(api: Api, workload: Manifest) -> None:
    """Pods are replaced when what they read changes.

    The stamp comes from resource versions: a digest of the contents would let anybody who can see
    a pod test guesses at a password.
    """
    template = pod_template(workload)
    found = (api.get(kind, name, namespace_of(workload)) for kind, name in references(template))
    read = [(item["kind"], item["metadata"]["resourceVersion"]) for item in found if item]
    stamps = {REVISION: _digest(template, [version for _, version in read])}
    if spares_jobs(workload):
        pod, secrets = template["spec"], [version for kind, version in read if kind == "Secret"]
        arguments = [container.get("args") for container in pod["containers"]]
        stamps[SETTINGS_REVISION] = _digest(arguments, pod.get("volumes"), secrets)
    template["metadata"].setdefault("annotations", {}).update(stamps)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def references(part: object) -> Iterator[tuple[Kind, str]]:
    if isinstance(part, list):
        for item in part:
            yield from references(item)
    if isinstance(part, dict):
        for key, value in part.items():
            if key in REFERENCES and isinstance(value, dict):
                if name := value.get("name") or value.get("secretName"):
                    yield REFERENCES[key], str(name)
            else:
                yield from references(value)


def _clear_job(api: Api, job: Manifest) -> None:
    """A Job can be neither changed nor run again, so an outdated or failed one must go first."""
    if not (live := api.reload(job)):
        return
    outdated = revision_of(pod_template(live)) != revision_of(pod_template(job))
    if outdated or (live["status"].get("failed") and not live["status"].get("succeeded")):
        remove(api, [live])


def _rank(manifest: Manifest) -> int:
    """Namespaces hold the rest, and workloads read the rest."""
    return 0 if manifest["kind"] == "Namespace" else 2 if manifest["kind"] in WORKLOADS else 1


def _versions(objects: list[Manifest]) -> dict[str, object]:
    """Where there is a generation, the resource version also moves with the status."""
    every = (item["metadata"] for item in objects)
    return {meta["uid"]: meta.get("generation") or meta["resourceVersion"] for meta in every}
