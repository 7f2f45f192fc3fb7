"""Where the admin's own npm fetches from. The npm program itself is not needed."""

import os
import re
from base64 import b64decode
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from pai_management.bundle.mirrors import Mirror

_REGISTRY = "https://registry.npmjs.org"


def npm_mirror() -> Mirror:
    settings = _read_settings()
    url = settings.get("registry", _REGISTRY).rstrip("/")
    login = _login(settings, url)
    proxy = settings.get("https-proxy") or settings.get("proxy") or ""
    host = re.sub(r"^\w+://(.*@)?|[:/].*", "", url)
    exempt = [name.strip(" .") for name in settings.get("noproxy", "").split(",")]
    is_direct = any(f".{host}".endswith(f".{name}") for name in exempt if name)
    return Mirror(
        url.replace("://", f"://{_name_and_password(login)}", 1),
        "~/.npmrc or NPM_CONFIG_REGISTRY",
        proxy=proxy if "://" in proxy and not is_direct else None,
        ca_file=settings.get("cafile"),
        token=login.get("_authToken"),
        login_hint="run `npm login`, or give it an _authToken in ~/.npmrc",
    )


def _read_settings() -> dict[str, str]:
    """As in npm: the variables win over the user's file, and that over the installation's."""
    variables = {
        name.lower().removeprefix("npm_config_").replace("_", "-"): value.strip()
        for name, value in sorted(os.environ.items())
        if name.lower().startswith("npm_config_") and value.strip()
    }
    shared = ["/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"]
    files = [variables["globalconfig"]] if "globalconfig" in variables else shared
    files.append(variables.get("userconfig", "~/.npmrc"))
    return dict(entry for file in files for entry in _entries(Path(file).expanduser())) | variables


def _entries(path: Path) -> Iterator[tuple[str, str]]:
    try:
        text = path.read_text("utf-8-sig", errors="replace")
    except OSError:
        return
    text = re.sub(r"\$\{(\w+)\??\}", lambda match: os.environ.get(match[1], ""), text)
    for key, value in re.findall(r"(?m)^[ \t]*([^\s#;=]+)[ \t]*=(.*)", text):
        if value := re.sub(r"\s[#;].*", "", value).strip().strip("\"'"):
            yield key, value


def _login(settings: dict[str, str], url: str) -> dict[str, str]:
    """Keys such as `//host/path/:_authToken` hold for every address below that one."""
    address = f"{url.partition(':')[2]}/"
    scoped = (key.rpartition(":") for key in sorted(settings, key=len) if key.startswith("//"))
    return {
        name: settings[f"{scope}:{name}"]
        for scope, _, name in scoped
        if address.startswith(f"{scope.rstrip('/')}/")
    }


def _name_and_password(login: dict[str, str]) -> str:
    try:
        if "_auth" in login:
            name, _, password = b64decode(login["_auth"]).decode().partition(":")
        else:
            name, password = login["username"], b64decode(login["_password"]).decode()
    except (KeyError, ValueError):
        return ""
    return f"{quote(name, safe='')}:{quote(password, safe='')}@"
