"""The logins that `pai login` keeps. A token is only ever sent to the server that gave it."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pai_client.addresses import server_url
from pai_client.client import Client
from pai_client.local_files import write_atomically
from pai_formats.problems import PaiError, Problem

_FORMAT_VERSION = 1


@dataclass
class Login:
    user: str = ""
    token: str | None = field(default=None, repr=False)
    ca_file: str | None = None


@dataclass
class Logins:
    latest: str | None = None
    by_url: dict[str, Login] = field(default_factory=dict)

    def url_for(self, master: str | None) -> str:
        chosen = master or os.environ.get("PAI_MASTER") or self.latest
        if not chosen:
            raise PaiError(Problem("No server is named.", "Run `pai login -m MASTER`."))
        return server_url(chosen)

    def ca_file_for(self, url: str) -> Path | None:
        chosen = os.environ.get("PAI_CA_FILE") or self.by_url.get(url, Login()).ca_file
        return Path(chosen).expanduser().absolute() if chosen else None


def connect(master: str | None = None) -> Client:
    """A client as the `pai` command makes it: from the environment, or else the saved login."""
    logins = load_logins()
    url = logins.url_for(master)
    token = os.environ.get("PAI_TOKEN") or logins.by_url.get(url, Login()).token
    return Client(url, token=token, trust=logins.ca_file_for(url))


def load_logins() -> Logins:
    path = _path()
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] > _FORMAT_VERSION:
            raise PaiError(Problem("A newer pai wrote this file.", "Upgrade pai.", str(path)))
        by_url = {url: Login(**login) for url, login in stored["by_url"].items()}
        return Logins(stored["latest"], by_url)
    except FileNotFoundError:
        return Logins()
    except (ValueError, LookupError, TypeError, AttributeError):
        fix = "Delete it, and run `pai login`."
        raise PaiError(Problem("The saved logins are damaged.", fix, str(path))) from None


def save_logins(logins: Logins) -> None:
    write_atomically(_path(), json.dumps({"version": _FORMAT_VERSION, **asdict(logins)}, indent=2))


def _path() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "pai/logins.json"
