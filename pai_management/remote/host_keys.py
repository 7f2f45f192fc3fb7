"""known_hosts: a machine's key is recorded on first sight and must not change afterwards."""

import base64
import hmac
import shlex
import threading
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from paramiko import PKey

from pai_formats.problems import PaiError
from pai_management.remote.routes import Route

SYSTEM_KNOWN_HOSTS = Path("/etc/ssh/ssh_known_hosts")


@dataclass(frozen=True)
class _Entry:
    hosts: str
    key_type: str
    key: str
    path: Path
    revoked: bool = False

    def covers(self, name: str) -> bool:
        if self.hosts.startswith("|1|"):
            return _is_hash_of(name, self.hosts)
        # Brackets are literal here: they set off a host from its port.
        patterns = self.hosts.lower().replace("[", "[[]").split(",")
        matches = [pattern for pattern in patterns if fnmatchcase(name, pattern.lstrip("!"))]
        return bool(matches) and not any(pattern.startswith("!") for pattern in matches)


class _File:
    """Read once, and only ever appended to. paramiko's HostKeys would drop lines on saving."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._by_name: dict[str, list[_Entry]] = {}
        self._patterns: list[_Entry] = []
        try:
            text = path.read_text(encoding="utf-8-sig", errors="replace")
        except (FileNotFoundError, NotADirectoryError):
            text = ""
        self._ends_in_newline = not text or text.endswith("\n")
        for line in text.splitlines():
            self._index(line)

    def entries(self, name: str) -> list[_Entry]:
        matching = [entry for entry in self._patterns if entry.covers(name)]
        return self._by_name.get(name, []) + matching

    def record(self, name: str, key: PKey) -> None:
        line = f"{name} {key.get_name()} {key.get_base64()}\n"
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._path.open("a", encoding="utf-8") as file:
            file.write(line if self._ends_in_newline else f"\n{line}")
        self._ends_in_newline = True
        self._index(line)

    def _index(self, line: str) -> None:
        words = line.split()
        revoked = words[:1] == ["@revoked"]
        if revoked:
            del words[0]
        if len(words) < 3 or words[0].startswith(("#", "@")):
            return
        entry = _Entry(words[0], words[1], words[2], self._path, revoked)
        if any(special in entry.hosts for special in "|*?!"):
            self._patterns.append(entry)
            return
        for name in entry.hosts.lower().split(","):
            self._by_name.setdefault(name, []).append(entry)


class HostKeys:
    def __init__(self) -> None:
        self._files: dict[Path, _File] = {}
        self._lock = threading.Lock()

    def known_algorithms(self, route: Route) -> set[str]:
        """Ask for these first: a machine has several keys, and the others would look changed."""
        with self._lock:
            key_types = {entry.key_type for entry in self._entries(route) if not entry.revoked}
        return key_types | {"rsa-sha2-512", "rsa-sha2-256"} if "ssh-rsa" in key_types else key_types

    def check(self, route: Route, key: PKey) -> None:
        with self._lock:
            entries = self._entries(route)
            same = [entry for entry in entries if entry.key == key.get_base64()]
            if revoked := [entry for entry in same if entry.revoked]:
                cause = f"Its host key is marked as revoked in {revoked[0].path}."
                raise PaiError(route.problem(cause, "Give the machine a new host key."))
            if same:
                return
            if others := [entry for entry in entries if not entry.revoked]:
                raise _changed(route, key, others[0].path)
            self._record(route, key)

    def _entries(self, route: Route) -> list[_Entry]:
        entries = []
        for path in (*route.known_hosts, SYSTEM_KNOWN_HOSTS):
            if path not in self._files:
                try:
                    self._files[path] = _File(path)
                except OSError as error:
                    raise _inaccessible(route, path, error) from error
            entries += self._files[path].entries(route.host_key_name)
        return entries

    def _record(self, route: Route, key: PKey) -> None:
        path = route.known_hosts[0]
        if not route.accepts_new_key:
            cause = f"Its host key ({key.fingerprint}) is new, and StrictHostKeyChecking is on."
            raise PaiError(route.problem(cause, f"Check the key, and add it to {path}."))
        try:
            self._files[path].record(route.host_key_name, key)
        except OSError as error:
            raise _inaccessible(route, path, error) from error


def _is_hash_of(name: str, hashed: str) -> bool:
    try:
        salt, digest = map(base64.b64decode, hashed.split("|")[2:])
    except ValueError:
        return False
    return hmac.digest(salt, name.encode(), "sha1") == digest


def _changed(route: Route, key: PKey, path: Path) -> PaiError:
    forget = shlex.join(["ssh-keygen", "-f", str(path), "-R", route.host_key_name])
    return PaiError(
        route.problem(
            f"Its host key has changed (it is now {key.fingerprint}). "
            "Either it was reinstalled, or another machine is answering in its place.",
            f"If you expected the change, forget the old key: {forget}",
        )
    )


def _inaccessible(route: Route, path: Path, error: OSError) -> PaiError:
    cause = f"Cannot keep its host key in {path}: {error.strerror}."
    return PaiError(route.problem(cause, "Make that file readable and writable for you."))
