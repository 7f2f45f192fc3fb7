"""Where the admin's own Maven fetches Central's files from."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

from pai_management.bundle.mirrors import Mirror

_CENTRAL = "https://repo.maven.apache.org/maven2"
_VARIABLE = "PAICTL_MAVEN_MIRROR"

Entry = dict[str, str]


def maven_mirror() -> Mirror:
    settings = list(_read_settings())
    url = _CENTRAL
    if mirror := _mirror_of_central(_entries(settings, "mirrors")):
        servers = (s for s in _entries(settings, "servers") if s.get("id") == mirror.get("id"))
        url = mirror["url"].replace("://", f"://{_login(next(servers, {}))}", 1)
    url = os.environ.get(_VARIABLE, url).strip().rstrip("/")
    return Mirror(
        url,
        f"~/.m2/settings.xml or {_VARIABLE}",
        proxy=_proxy(_entries(settings, "proxies"), url),
        login_hint="give it a <server> in ~/.m2/settings.xml, with a plain password",
    )


def _read_settings() -> Iterator[ElementTree.Element]:
    """The user's come first, since they win over the installation's."""
    home = os.environ.get("MAVEN_HOME") or os.environ.get("M2_HOME")
    installation = Path(home, "conf") if home else Path("/etc/maven")
    for folder in (Path.home() / ".m2", installation):
        try:
            yield ElementTree.fromstring((folder / "settings.xml").read_bytes())
        except (OSError, ElementTree.ParseError):
            continue  # Maven's own file: Maven will say what is wrong with it.


def _entries(settings: Sequence[ElementTree.Element], section: str) -> list[Entry]:
    return [
        {field.tag.rpartition("}")[2]: _with_variables(field.text or "") for field in entry}
        for root in settings
        for entry in root.iterfind(f"{{*}}{section}/*")
    ]


def _with_variables(text: str) -> str:
    return re.sub(r"\$\{env\.(\w+)\}", lambda m: os.environ.get(m[1], m[0]), text.strip())


def _mirror_of_central(mirrors: Sequence[Entry]) -> Entry | None:
    """As Maven chooses: one that names only Central, or else the first whose pattern fits."""
    usable = [m for m in mirrors if m.get("url") and m.get("blocked") != "true"]
    for mirror in sorted(usable, key=lambda mirror: mirror.get("mirrorOf") != "central"):
        patterns = {pattern.strip() for pattern in mirror.get("mirrorOf", "").split(",")}
        if "!central" not in patterns and patterns & {"central", "*", "external:*"}:
            return mirror
    return None


def _proxy(proxies: Sequence[Entry], url: str) -> str | None:
    host = re.sub(r"^\w+://(.*@)?|[:/].*", "", url)
    for proxy in proxies:
        exempt = re.escape(proxy.get("nonProxyHosts", "")).replace(r"\*", ".*").replace(r"\|", "|")
        if proxy.get("host") and proxy.get("active") != "false" and not re.fullmatch(exempt, host):
            return f"http://{_login(proxy)}{proxy['host']}:{proxy.get('port') or 8080}"
    return None


def _login(entry: Entry) -> str:
    name, password = (quote(entry.get(key, ""), safe="") for key in ("username", "password"))
    return f"{name}:{password}@" if name else ""
