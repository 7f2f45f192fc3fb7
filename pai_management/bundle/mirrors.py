"""Where the admin's own apt and conda fetch from. pip reads its settings by itself."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

_APT_FOLDER = Path("/etc/apt")
_DEBIAN_ARCHIVE = "https://deb.debian.org"
_CONDA_CHANNELS = "https://conda.anaconda.org"
_NVIDIA_REPOSITORY = "https://nvidia.github.io/libnvidia-container"
_DEBIAN_SUITES = "bullseye|bookworm|trixie|forky|duke|sid|oldstable|stable|testing|unstable"


@dataclass(frozen=True)
class Mirror:
    url: str
    setting: str
    """Tells the admin how to choose another."""
    proxy: str | None = None
    """Unset: the proxy variables decide."""
    ca_file: str | None = None
    keyring: Path | None = None
    token: str | None = field(default=None, repr=False)
    login_hint: str = "put USER:PASSWORD@ into its address"

    def __str__(self) -> str:
        return without_credentials(self.url)


def debian_mirror(*, security: bool, apt_folder: Path = _APT_FOLDER) -> Mirror:
    archive = "debian-security" if security else "debian"
    variable = f"PAICTL_{archive.upper().replace('-', '_')}_MIRROR"
    suites = re.compile(f"({_DEBIAN_SUITES}){'-security' if security else ''}")
    url, keyring = f"{_DEBIAN_ARCHIVE}/{archive}", None
    for source in _apt_sources(apt_folder):
        # Vendors name their suites after Debian's too, but keep them in files of their own.
        is_debian = source.file in ("sources.list", "debian.sources", "debian.list") or (
            urlsplit(source.url).path.strip("/") == archive
        )
        if is_debian and suites.fullmatch(source.suite) and "main" in source.components:
            url, keyring = source.url, source.keyring
            break
    url = os.environ.get(variable, url).strip().rstrip("/")
    setting = f"apt's sources or {variable}"
    return Mirror(url, setting, proxy=_apt_proxy(apt_folder, url), keyring=keyring)


def conda_forge_mirror() -> Mirror:
    settings = _conda_settings()
    alias = os.environ.get("CONDA_CHANNEL_ALIAS") or os.environ.get("MAMBA_CHANNEL_ALIAS")
    candidates = [
        *os.environ.get("CONDA_CHANNELS", "").split(","),
        f"{(alias or '').rstrip('/')}/conda-forge",
        *_listed(_entry(settings.get("mirrored_channels"), "conda-forge")),
        f"{str(_entry(settings.get('custom_channels'), 'conda-forge')).rstrip('/')}/conda-forge",
        *_listed(settings.get("channels")),
        f"{str(settings.get('channel_alias')).rstrip('/')}/conda-forge",
        f"{_CONDA_CHANNELS}/conda-forge",
    ]
    urls = (str(candidate).strip().rstrip("/") for candidate in candidates)
    url = next(url for url in urls if re.fullmatch(r"https?://.+/conda-forge[\w-]*", url))
    ca_file = os.environ.get("CONDA_SSL_VERIFY") or str(settings.get("ssl_verify"))
    return Mirror(
        url,
        "~/.condarc or CONDA_CHANNEL_ALIAS",
        proxy=_entry(settings.get("proxy_servers"), url.partition(":")[0]),
        ca_file=ca_file if Path(ca_file).is_file() else None,
    )


def nvidia_mirror(configured: str | None) -> Mirror:
    url = configured or _NVIDIA_REPOSITORY
    return Mirror(url.rstrip("/"), "nvidia-mirror in kubernetes-configuration.yaml")


def without_credentials(text: str) -> str:
    """Drops `user:password@`, and conda's `/t/TOKEN`, from the addresses in a text."""
    return re.sub(r"(?<=://)[^/\s]*@|/t/[\w-]+(?=/)", "", text)


@dataclass(frozen=True)
class _AptSource:
    file: str
    url: str
    suite: str
    components: list[str]
    keyring: Path | None


def _apt_sources(folder: Path) -> Iterator[_AptSource]:
    for path in [folder / "sources.list", *sorted(folder.glob("sources.list.d/*"))]:
        text = re.sub(r"(?m)^\s*#.*\n?", "", _text_or_nothing(path))
        read = {".list": _one_line_entries, ".sources": _deb822_entries}.get(path.suffix)
        for uri, suite, components, signed_by in read(text) if read else ():
            if uri.startswith("mirror+file:"):
                listed = _text_or_nothing(Path(uri.removeprefix("mirror+file:")))
                uri = next(iter(re.findall(r"(?m)^https?://\S+", listed)), "")
            if uri.startswith(("http://", "https://")):
                keyring = Path(signed_by) if signed_by.endswith((".gpg", ".pgp")) else None
                yield _AptSource(path.name, uri, suite, components.split(), keyring)


def _one_line_entries(text: str) -> Iterator[tuple[str, str, str, str]]:
    for options, uri, suite, components in re.findall(
        r"(?m)^\s*deb\s+(?:\[(.*?)\]\s*)?(\S+)[ \t]+(\S+)(.*)", text
    ):
        yield uri, suite, components, "".join(re.findall(r"signed-by=(\S+)", options))


def _deb822_entries(text: str) -> Iterator[tuple[str, str, str, str]]:
    for paragraph in re.split(r"\n\s*\n", text):
        fields = {k.lower(): v.strip() for k, v in re.findall(r"(?m)^([\w-]+):(.*)", paragraph)}
        if "deb" not in fields.get("types", "").split() or fields.get("enabled") == "no":
            continue
        for uri in fields.get("uris", "").split():
            for suite in fields.get("suites", "").split():
                yield uri, suite, fields.get("components", ""), fields.get("signed-by", "")


def _apt_proxy(folder: Path, url: str) -> str | None:
    paths = [*sorted(folder.glob("apt.conf.d/*")), folder / "apt.conf"]
    pattern = rf'(?im)^\s*Acquire::{re.escape(url.partition(":")[0])}::Proxy\s+"(https?://[^"]+)"'
    proxies = re.findall(pattern, "\n".join(map(_text_or_nothing, paths)))
    return proxies[-1] if proxies else None


def _conda_settings() -> dict[str, Any]:
    home = Path.home()
    paths = [Path("/etc/conda/.condarc"), Path("/etc/conda/condarc")]
    paths += [home / name for name in (".config/conda/.condarc", ".condarc", ".mambarc")]
    if prefix := os.environ.get("CONDA_PREFIX"):
        paths.append(Path(prefix, ".condarc"))
    paths += [Path(os.environ[name]) for name in ("CONDARC", "MAMBARC") if os.environ.get(name)]
    settings: dict[str, Any] = {}
    for path in paths:
        try:
            found = yaml.safe_load(os.path.expandvars(_text_or_nothing(path)))
        except yaml.YAMLError:
            continue  # conda's own file: conda will say what is wrong with it.
        settings |= found if isinstance(found, dict) else {}
    return settings


def _entry(mapping: object, key: str) -> Any:
    return mapping.get(key) if isinstance(mapping, dict) else None


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _text_or_nothing(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError:
        return ""
