"""How the machines reach images: the cluster's registry, caches, mirrors and logins."""

import json
import shlex
from dataclasses import dataclass
from functools import cached_property, partial

from pai_formats.documents import read_text
from pai_formats.images import REGISTRY
from pai_formats.problems import PaiError, Problem
from pai_formats.registry_tokens import MACHINE_USER, RegistryKeys
from pai_management.config import Certificate, Configuration, Machine, Secrets
from pai_management.config.model import Upstream
from pai_management.machine_paths import REGISTRIES
from pai_management.progress import Progress
from pai_management.remote import Connection, Fleet, for_each
from pai_management.services.addresses import portal_url

_GATEWAY_CERTIFICATE = "paictl-gateway.pem"
_UPSTREAM_CERTIFICATE = "paictl-upstream.pem"
_MARK = "# Written by paictl."


@dataclass(frozen=True)
class Cache:
    upstream: Upstream
    port: int

    @property
    def authority(self) -> str:
        return _authority(self.upstream)


@dataclass(frozen=True)
class Registries:
    """Templates see this as `registries`."""

    config: Configuration
    secrets: Secrets
    certificate: Certificate | None

    @cached_property
    def keys(self) -> RegistryKeys:
        return RegistryKeys(self.secrets.jwt_secret)

    @property
    def port(self) -> int:
        return self.config.services.registry.port

    @property
    def caches(self) -> list[Cache]:
        cached = (each for each in self.config.services.registry.upstreams if each.is_cached)
        return [Cache(upstream, port) for port, upstream in enumerate(cached, self.port + 1)]

    @property
    def proxy_variables(self) -> dict[str, str]:
        if not (proxy := self.config.kubernetes.proxy):
            return {}
        return {
            "HTTP_PROXY": proxy.http or "",
            "HTTPS_PROXY": proxy.https or "",
            "NO_PROXY": ",".join(proxy.no_proxy),
        }

    @property
    def logins(self) -> str:
        """In Docker's format, for every job's pod."""
        logins = {REGISTRY: {"username": MACHINE_USER, "password": self.keys.machine_password}}
        for upstream in self.config.services.registry.upstreams:
            if upstream.username:
                logins[upstream.host] = {
                    "username": upstream.username,
                    "password": upstream.password,
                }
        return json.dumps({"auths": logins})

    def machine_files(self) -> dict[str, str]:
        """By their paths in containerd's folder. It reads them anew for each pull."""
        gateway = portal_url(self.config)
        trust = f'ca = "../{REGISTRY}/{_GATEWAY_CERTIFICATE}"\n' if self.certificate else ""
        files = {f"{REGISTRY}/hosts.toml": f'{_MARK}\nserver = "{gateway}"\n{trust}[host]\n'}
        if self.certificate:
            files[f"{REGISTRY}/{_GATEWAY_CERTIFICATE}"] = self.certificate.certificate
        for upstream in self.config.services.registry.upstreams:
            own_trust = f'ca = "{_UPSTREAM_CERTIFICATE}"\n' if upstream.ca_file else ""
            text = f"{_MARK}\nserver = {json.dumps(upstream.url)}\n{own_trust}[host]\n"
            if upstream.is_cached:
                text += _source(f"{gateway}/registry/cache/{upstream.host}") + trust
                text += f'header = {{X-Machine-Password = "{self.keys.machine_password}"}}\n'
            text += "".join(_source(mirror) + own_trust for mirror in upstream.mirrors)
            files[f"{upstream.host}/hosts.toml"] = text
            if upstream.ca_file:
                files[f"{upstream.host}/{_UPSTREAM_CERTIFICATE}"] = _authority(upstream)
        return files

    @property
    def pulling(self) -> list[Machine]:
        """The master too: Spark's master runs a job image."""
        return [m for m in self.config.machines if m.takes_jobs or m.is_platform_master]

    def tell_machines(self, fleet: Fleet, progress: Progress) -> None:
        script = writing_script(self.machine_files())
        for_each(self.pulling, partial(_tell_if_reachable, fleet, script, progress))

    def has_told(self, connection: Connection) -> bool:
        script = comparing_script(self.machine_files())
        return not connection.run(
            script, check=False, doing="reading its registry settings"
        ).exit_code


def writing_script(files: dict[str, str], folder: str = REGISTRIES) -> str:
    """Writes those that differ, and removes what paictl wrote for a registry no longer listed."""
    lines = ["umask 077", f"mkdir -p {shlex.quote(folder)}", f"cd {shlex.quote(folder)}"]
    for path, text in files.items():
        lines += [
            f"file={shlex.quote(path)} text={shlex.quote(text.strip())}",
            'if [ "$(cat "$file" 2>/dev/null)" != "$text" ]; then',
            '  mkdir -p "${file%/*}"',
            '  cat >"$file.new" <<END\n$text\nEND',
            '  mv -f "$file.new" "$file"',
            "fi",
        ]
    lines += [
        "for file in */hosts.toml; do",
        f'  case "$file" in {"|".join(map(shlex.quote, files))}) continue ;; esac',
        f'  if grep -qxF "{_MARK}" "$file"; then rm -r "./${{file%/*}}"; fi',
        "done",
    ]
    return "\n".join(lines)


def comparing_script(files: dict[str, str], folder: str = REGISTRIES) -> str:
    """Fails if `writing_script` would change anything."""
    marked = sum(path.endswith("/hosts.toml") for path in files)
    lines = [f"cd {shlex.quote(folder)}"]
    lines += (f'[ "$(cat {shlex.quote(p)})" = {shlex.quote(t.strip())} ]' for p, t in files.items())
    lines += [f'[ "$(grep -lxF "{_MARK}" ./*/hosts.toml | wc -l)" = {marked} ]']
    return "\n".join(lines)


def _tell_if_reachable(fleet: Fleet, script: str, progress: Progress, machine: Machine) -> None:
    try:
        fleet[machine.login].run(script, doing="writing its registry settings")
    except PaiError as error:
        cause = "Its registry settings could not be written, so it may not find users' images."
        fix = "Run `paictl service refresh -p DIR` when the machine is back."
        progress.warn(Problem(cause, fix, machine.hostname, str(error)))


def _source(url: str) -> str:
    return f'[host.{json.dumps(url)}]\ncapabilities = ["pull", "resolve"]\n'


def _authority(upstream: Upstream) -> str:
    if not upstream.ca_file:
        return ""
    text = read_text(upstream.ca_file)
    if "BEGIN CERTIFICATE" not in text:
        fix = "Give a file with a `BEGIN CERTIFICATE` line."
        raise PaiError(Problem("This is no PEM certificate.", fix, str(upstream.ca_file)))
    return text
