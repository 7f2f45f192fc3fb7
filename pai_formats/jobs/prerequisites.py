"""A v2 file's prerequisites: finding them by name, and the images and logins that they give."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import TypeAdapter

from pai_formats.documents import KeyPath
from pai_formats.jobs.fields import IMAGE_RULE, Image
from pai_formats.jobs.findings import Findings
from pai_formats.jobs.model import JobSecrets, RegistryLogin
from pai_formats.jobs.references import SECRET_REFERENCE, References
from pai_formats.jobs.v2_schema import Prerequisite

_DOCKER_HUB = "index.docker.io"
_IMAGE = TypeAdapter(Image)


@dataclass(frozen=True)
class Entry:
    index: int
    spec: Prerequisite

    @property
    def path(self) -> KeyPath:
        return ["prerequisites", self.index]


class Prerequisites:
    def __init__(self, specs: list[Prerequisite], findings: Findings) -> None:
        self._findings = findings
        self._by_type: dict[str, dict[str, Entry]] = {}
        self._by_name: dict[str, Entry] = {}
        self._images_used: dict[int, Entry] = {}
        for index, spec in enumerate(specs):
            self._add(Entry(index, spec))

    def find(self, name: str, kind: str, path: KeyPath) -> Entry | None:
        """An empty `kind` stands for any. A name that is not there is reported."""
        entries = self._by_type.get(kind, {}) if kind else self._by_name
        if name not in entries:
            of_type = f" of type `{kind}`" if kind else ""
            fix = self._findings.suggest(
                name, entries, f"Add one{of_type} under `prerequisites`, and name it."
            )
            self._findings.refuse(path, f"No prerequisite{of_type} is named `{name[:100]}`.", fix)
        return entries.get(name)

    def image(self, name: str, path: KeyPath) -> str:
        entry = self.find(name, "dockerimage", path)
        if entry is None or not entry.spec.uri:
            return ""
        self._images_used[entry.index] = entry
        return entry.spec.uri[0]

    def needed_for(self, names: list[str], path: KeyPath) -> list[Entry]:
        """The named ones and what they require, each once, requirements first."""
        ordered: list[Entry] = []
        seen: set[int] = set()
        # A stack, since a chain of requirements may be longer than Python's recursion limit.
        stack: list[tuple[Entry | None, Iterator[Entry]]] = [(None, self._each(names, path))]
        while stack:
            owner, required = stack[-1]
            entry = next(required, None)
            if entry is None:
                stack.pop()
                ordered += [owner] if owner else []
            elif entry.index not in seen:
                seen.add(entry.index)
                stack.append((entry, self._each(entry.spec.require, [*entry.path, "require"])))
        return ordered

    def logins(self, references: References) -> tuple[RegistryLogin, ...]:
        """For the images that roles have asked for."""
        logins: dict[str, RegistryLogin] = {}
        for entry in self._images_used.values():
            login = self._login(entry, references)
            if login and logins.setdefault(login.registry, login) != login:
                cause = "A second image has a different login for the same registry."
                self._findings.refuse([*entry.path, "auth"], cause, "Use one login for both.")
        return tuple(logins.values())

    def _each(self, names: list[str], path: KeyPath) -> Iterator[Entry]:
        for index, name in enumerate(names):
            if entry := self.find(name, "", [*path, index]):
                yield entry

    def _add(self, entry: Entry) -> None:
        spec, refuse = entry.spec, self._findings.refuse
        if not spec.name and spec.type != "data":
            refuse(entry.path, "This prerequisite has no `name`.", "Add one.")
        of_type = self._by_type.setdefault(spec.type, {})
        if spec.name and spec.name in of_type:
            cause = f"A second prerequisite of type `{spec.type}` is named `{spec.name}`."
            refuse(entry.path, cause, "Rename one.")
        of_type[spec.name] = self._by_name[spec.name] = entry
        if spec.type != "dockerimage":
            return
        try:
            (uri,) = spec.uri
            _IMAGE.validate_python(uri)
        except ValueError:
            cause = f"The `uri` of `{spec.name}` should be the name of one image."
            refuse([*entry.path, "uri"], cause, IMAGE_RULE)

    def _login(self, entry: Entry, references: References) -> RegistryLogin | None:
        auth, path = entry.spec.auth, [*entry.path, "auth"]
        if auth is None or not (auth.username or auth.password):
            return None
        if not (auth.username and auth.password):
            self._findings.refuse(path, "`auth` needs a `username` and a `password`.", "Give both.")
        elif not SECRET_REFERENCE.search(auth.password):
            cause = "The registry's password is written in place. It is hidden on read-back."
            fix = "Put it under `secrets`, and write `<% $secrets.NAME %>` here."
            self._findings.warn([*path, "password"], cause, fix)
        registry = registry_of(entry.spec.uri[0])
        named = references.fill_secrets(auth.registryuri, [*path, "registryuri"])
        if named and registry_of(re.sub(r"^\w+://", "", named) + "/") != registry:
            cause = f"The image is on {registry}, but `registryuri` names another registry."
            fix = "Start the image's `uri` with its registry. Until then the login is not used."
            self._findings.warn([*path, "registryuri"], cause, fix)
            return None
        return RegistryLogin(
            registry=registry,
            username=references.fill_secrets(auth.username, [*path, "username"]),
            password=references.fill_secrets(auth.password, [*path, "password"]),
        )


def uses_a_login(image: str, secrets: JobSecrets) -> bool:
    """Bundled images have names of Docker Hub's, but must never be looked for there."""
    if re.fullmatch(r"(docker\.io/)?paictl/.+:bundled", image):
        return False
    return any(login.registry == registry_of(image) for login in secrets.registry_logins)


def registry_of(image: str) -> str:
    host, slash, _ = image.lower().partition("/")
    is_host = slash and (host == "localhost" or "." in host or ":" in host)
    is_hub = re.fullmatch(r"(.+\.)?docker\.io|(.+\.)?hub\.docker\.com", host)
    return host if is_host and not is_hub else _DOCKER_HUB
