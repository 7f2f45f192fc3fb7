"""From a service's folder and the configuration to Kubernetes objects."""

import base64
import hmac
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import yaml

from pai_formats.health.objects import SERVICE_LABEL, pod_template
from pai_formats.problems import PaiError, Problem
from pai_management import machine_paths
from pai_management.config import Certificate, Configuration, Secrets, admin_password_location
from pai_management.services.backups import schedule_variables
from pai_management.services.catalog import BUILT_IN, Service, load_catalog
from pai_management.services.derived_certificate import derived_certificate
from pai_management.services.guard import await_guard
from pai_management.services.hadoop import hadoop_variables
from pai_management.services.monitoring import monitoring_variables
from pai_management.services.registries import Registries
from pai_management.services.templates import Templates

Manifest = dict[str, Any]

NAMESPACE = "pai"
JOBS_NAMESPACE = "pai-jobs"
HIDDEN = "(hidden)"
WORKLOADS = frozenset({"Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"})
NODE_SELECTORS = {
    "master": {"pai-master": "true"},
    "workers": {"pai-worker": "true"},
    "nvidia": {},
    "all": {},
}
CONTROL_PLANE_TAINT = {"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}


def render_service(
    service: Service,
    config: Configuration,
    secrets: Secrets,
    certificate: Certificate | None,
    images: Mapping[str, str],
    dev_boxes: Iterable[str] = (),
) -> list[Manifest]:
    variables = {
        "name": service.name,
        "settings": config.services.sections.get(service.name, {}),
        "platform": config.services.platform,
        "master": config.platform_master.address,
        "service_range": config.kubernetes.service_range,
        "pod_range": config.kubernetes.pod_range,
        "pod_network": config.kubernetes.pod_network,
        "firewall_folder": machine_paths.FIREWALL,
        "firewall_run": machine_paths.FIREWALL_RUN,
        "dev_boxes": list(dev_boxes),
        "machine_addresses": [machine.address for machine in config.machines],
        "data_folder": service.data_folder(config),
        "data_path": config.services.data_path,
        "storage": config.services.storage,
        "artifacts": config.services.artifacts,
        "hadoop": hadoop_variables(config),
        "monitoring": monitoring_variables(config, lambda use: _derive_secret(secrets, use)),
        "gpu_vendors": sorted(config.gpu_vendors),
        "storage_run": machine_paths.STORAGE_RUN,
        "job_runtime": machine_paths.JOB_RUNTIME,
        "images": {name: images[name] for name in service.declared.images},
        "secrets": secrets,
        "certificate": certificate,
        "registries": Registries(config, secrets, certificate),
        "oidc_client_secret": config.services.typed_secrets.oidc_client_secret,
        "derive_secret": lambda purpose: _derive_secret(secrets, purpose),
        "derive_certificate": lambda purpose: derived_certificate(_derive_secret(secrets, purpose)),
        "backup_schedule": lambda: schedule_variables(config),
        "known_services": lambda: _known_services(config),
        "admin_password_location": admin_password_location(config, with_path=False),
    }
    templates = Templates([service.folder, BUILT_IN], variables)
    return [
        _complete(document, service, name)
        for name in service.declared.template_list
        for document in templates.documents(name)
    ]


def preview_services(services: Iterable[Service], config: Configuration) -> str:
    """What would be applied, but for secrets and image tags, so it needs no cluster or bundle."""
    secrets = Secrets(HIDDEN, HIDDEN, HIDDEN)
    certificate = Certificate(HIDDEN, HIDDEN) if config.services.tls else None
    manifests = []
    for service in services:
        images = {name: f"({name}, from the bundle)" for name in service.declared.images}
        manifests += render_service(service, config, secrets, certificate, images)
    for secret in (manifest for manifest in manifests if manifest["kind"] == "Secret"):
        secret["data"] = dict.fromkeys(secret["data"], HIDDEN)
    return yaml.dump_all(manifests, Dumper=_ReadableDumper, sort_keys=False, allow_unicode=True)


def host_ports(manifests: list[Manifest]) -> Iterator[int]:
    for workload in (manifest for manifest in manifests if manifest["kind"] in WORKLOADS):
        pod = pod_template(workload)["spec"]
        key = "containerPort" if pod.get("hostNetwork") else "hostPort"
        for port in (port for part in pod["containers"] for port in part.get("ports") or ()):
            if isinstance(port.get(key), int) and port.get("protocol", "TCP") == "TCP":
                yield port[key]


class _ReadableDumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _complete(document: Any, service: Service, template_name: str) -> Manifest:
    """Adds what every object of a service has, so that no template can leave it out."""
    try:
        manifest: Manifest = document
        identity = manifest["apiVersion"], manifest["kind"], manifest["metadata"]["name"]
        if not all(isinstance(part, str) for part in identity):
            raise TypeError
        _label(manifest, service)
        if manifest["kind"] == "Secret":
            _encode(manifest)
        if manifest["kind"] in WORKLOADS:
            _place(pod_template(manifest), service)
            await_guard(pod_template(manifest))
    except (AttributeError, KeyError, TypeError) as error:
        fault = f"lacks the key {error}" if isinstance(error, KeyError) else "has the wrong shape"
        fix = "Compare it with a working manifest; `paictl service render` prints some."
        where = str(service.folder / template_name)
        raise PaiError(Problem(f"A Kubernetes object here {fault}.", fix, where)) from None
    return manifest


def _label(manifest: Manifest, service: Service) -> None:
    metadata = manifest.setdefault("metadata", {})
    metadata["labels"] = {**metadata.get("labels", {}), SERVICE_LABEL: service.name}


def _encode(secret: Manifest) -> None:
    """Server-side apply cannot track `stringData`: a key dropped from it would never go."""
    data = secret.setdefault("data", {})
    for key, text in secret.pop("stringData", {}).items():
        data[key] = base64.b64encode(text.encode()).decode()


def _place(template: Manifest, service: Service) -> None:
    _label(template, service)
    pod = template["spec"]
    selector = NODE_SELECTORS[service.declared.placement]
    pod["nodeSelector"] = {**selector, **pod.get("nodeSelector", {})}
    pod["tolerations"] = [CONTROL_PLANE_TAINT, *pod.get("tolerations", ())]
    if not all("image" in container for container in pod["containers"]):
        raise KeyError("image")


def _known_services(config: Configuration) -> dict[str, dict[str, object]]:
    return {
        name: {
            "description": service.declared.description,
            "is_enabled": service.is_enabled(config),
            "result_config_map": service.declared.result_config_map,
        }
        for name, service in load_catalog(config.folder).items()
    }


def _derive_secret(secrets: Secrets, purpose: str) -> str:
    return hmac.new(secrets.jwt_secret.encode(), purpose.encode(), "sha256").hexdigest()
