"""From what a person types for the server to the address of its REST API."""

import re
from urllib.parse import urlsplit

from pai_formats.problems import PaiError, Problem

API_PORT = 9186
GATEWAY_PATH = "/rest-server"


def server_url(master: str) -> str:
    """`HOST` means its port 9186, and `http://HOST` or `https://HOST` its gateway."""
    text = master.strip()
    has_scheme = "://" in text
    try:
        parts = urlsplit(text if has_scheme else f"http://{text}")
        port = parts.port
    except ValueError:
        raise _unusable() from None
    if parts.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:\[\]-]+", parts.netloc):
        raise _unusable()
    host = parts.netloc.lower()
    path = re.sub(r"(/api(/v[12])?)?/*$", "", parts.path, count=1)
    if not path and not has_scheme and port is None:
        host = f"{host}:{API_PORT}"
    elif not path and port in (None, 80, 443):
        path = GATEWAY_PATH
    return f"{parts.scheme}://{host}{path}"


def _unusable() -> PaiError:
    # The text is not shown, since it may hold a password.
    fix = "Write HOST, HOST:PORT or https://HOST:PORT, with no user name or password."
    return PaiError(Problem("The server's address is not one.", fix))
