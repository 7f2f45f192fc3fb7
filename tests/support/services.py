"""Configuration folders with an admin's own services, and the built-in services as rendered."""

import base64
import json
import shutil
import textwrap
from contextlib import contextmanager
from dataclasses import replace

import yaml

from pai_management.config import Secrets, load_configuration, resolve_certificate
from pai_management.progress import Progress
from pai_management.services import load_catalog
from pai_management.services.manifests import render_service

SECRETS = Secrets(
    admin_password='an admin\'s "password": {{ 7 }} #\\',
    jwt_secret="token-secret-of-the-test-cluster-0123456789",
    database_password="p@ss/w:rd '$(x)' 100% ü",
)
MACHINES = """
default-machine-properties: {username: admin, password: secret}
machine-sku:
  small: {mem: 4, cpu: {vcore: 2}}
machine-list:
  - {hostname: one, hostip: 192.0.2.1, machine-type: small, k8s-role: master, pai-master: "true"}
  - {hostname: two, hostip: 192.0.2.2, machine-type: small, k8s-role: worker, pai-worker: "true"}
"""


def make_configuration(folder, sections=None):
    (folder / "cluster-configuration.yaml").write_text(MACHINES)
    (folder / "kubernetes-configuration.yaml").write_text("kubernetes: {}\n")
    (folder / "services-configuration.yaml").write_text(yaml.safe_dump(sections or {}))
    return load_configuration(folder)


def add_service(folder, name, template="", declared=None):
    home = folder / "services" / name
    home.mkdir(parents=True, exist_ok=True)
    declaration = {"template-list": ["main.yaml.j2"], **(declared or {})}
    (home / "service.yaml").write_text(yaml.safe_dump(declaration))
    (home / "main.yaml.j2").write_text(textwrap.dedent(template))
    return home


def rendered(config, name):
    service = load_catalog(config.folder)[name]
    images = {image: f"paictl/{image}:test" for image in service.declared.images}
    return render_service(service, config, SECRETS, resolve_certificate(config, Progress()), images)


def secret_files(manifests, name):
    (secret,) = (m for m in manifests if (m["kind"], m["metadata"]["name"]) == ("Secret", name))
    return {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}


def copy_of(admin, parent):
    """The same admin, with a copy of the configuration folder that a test may change."""
    return replace(admin, folder=shutil.copytree(admin.folder, parent / "configuration"))


@contextmanager
def editing(path):
    contents = yaml.safe_load(path.read_text()) or {}
    yield contents
    path.write_text(yaml.safe_dump(contents))


def states(admin):
    rows = json.loads(admin.paictl("service", "status", "--json").stdout)
    return {row["name"]: row["state"] for row in rows}


@contextmanager
def also_running(admin, name):
    """An optional service or group. What was not started before is stopped afterwards."""

    def stopped():
        known = {service: state for service, state in states(admin).items() if name in service}
        return [service for service in known if known[service] == "stopped"] if known else [name]

    if not (started := stopped()):
        yield
        return
    try:
        admin.paictl("service", "start", "-n", name)
        yield
    finally:
        admin.paictl("service", "stop", "-n", *started)
