"""Which key each field of the form stands for, in either format. Other keys are left alone."""

import re
from collections.abc import Iterator
from http import HTTPStatus

from pai_formats.documents import KeyPath, Node
from pai_formats.documents.text import tidy
from pai_formats.jobs.parsing import is_v1, read_mapping
from pai_formats.jobs.rewriting import with_value
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.job_form import nodes
from pai_platform.portal.job_form.nodes import list_at, mapping_at, node_at, string, text_at
from pai_platform.portal.job_form.revising import revise

SOURCE = "job file"

_OWN = ("extras", "paictl")
_EITHER: dict[str, KeyPath] = {
    "pool": (*_OWN, "pool"),
    "priority": (*_OWN, "priority"),
    "time_limit": (*_OWN, "timeLimit"),
    "data_sets": (*_OWN, "localCopies"),
}
_V1_JOB: dict[str, KeyPath] = {
    **_EITHER,
    "name": ("jobName",),
    "image": ("image",),
    "virtual_cluster": ("virtualCluster",),
    "retries": ("retryCount",),
    "variables": ("jobEnvs",),
}
_V2_JOB: dict[str, KeyPath] = {
    **_EITHER,
    "name": ("name",),
    "virtual_cluster": ("defaults", "virtualCluster"),
    "retries": ("jobRetryCount",),
    "variables": (*_OWN, "env"),
}
_V1_ROLE: dict[str, KeyPath] = {
    "name": ("name",),
    "tasks": ("taskNumber",),
    "gpus": ("gpuNumber",),
    "cpus": ("cpuNumber",),
    "memory": ("memoryMB",),
    "commands": ("command",),
}
_V2_ROLE: dict[str, KeyPath] = {
    "tasks": ("instances",),
    "gpus": ("resourcePerInstance", "gpu"),
    "cpus": ("resourcePerInstance", "cpu"),
    "memory": ("resourcePerInstance", "memoryMB"),
    "commands": ("commands",),
}
_NUMBERS = {"priority", "retries", "tasks", "gpus", "cpus", "memory"}
_OPTIONAL = {*_EITHER, "virtual_cluster", "retries", "variables"}
_ROLE_FIELD = re.compile(r"role-([0-9]{1,5})-(\w+)")


class JobForm:
    """Raises `PaiError` for a text that cannot be read at all. Other faults do no harm."""

    def __init__(self, text: str) -> None:
        self._text = tidy(text)
        document = read_mapping(self._text, SOURCE)
        self.is_v1 = is_v1(document)
        self._as_read = self._root = document.root
        self._job_keys = _V1_JOB if self.is_v1 else _V2_JOB
        self._role_keys = _V1_ROLE if self.is_v1 else _V2_ROLE

    @property
    def text(self) -> str:
        return revise(self._text, self._as_read, self._root)

    @property
    def job(self) -> dict[str, str]:
        return {field: self._show(field, path) for field, path in self._job_keys.items()}

    @property
    def role_count(self) -> int:
        return len(self._roles())

    def role(self, index: int) -> dict[str, str]:
        key = self._roles()[index]
        own = {} if self.is_v1 else {"name": str(key), "image": self._image_of(key)}
        return own | {
            field: self._show(field, ("taskRoles", key, *path))
            for field, path in self._role_keys.items()
        }

    def change(self, field: str, typed: str) -> None:
        """A role's fields are called `role-INDEX-FIELD`. `add-role` and a role's `remove` act."""
        typed, of_role = tidy(typed), _ROLE_FIELD.fullmatch(field)
        if field in self._job_keys:
            self._store(field, self._job_keys[field], typed)
        elif field == "add-role" and self.role_count:
            self._add_role()
        elif of_role and int(of_role[1]) < self.role_count:
            self._change_role(self._roles()[int(of_role[1])], of_role[2], typed)

    def _roles(self) -> list[str | int]:
        roles = node_at(self._root, ["taskRoles"]).value
        if self.is_v1:
            return list(range(len(roles))) if isinstance(roles, list) else []
        return list(roles) if isinstance(roles, dict) else []

    def _show(self, field: str, path: KeyPath) -> str:
        if field == "variables":
            return "\n".join(_variable_lines(mapping_at(self._root, path)))
        if field in ("commands", "data_sets"):
            items = (text_at(item, ()).rstrip("\n") for item in list_at(self._root, path))
            return "\n".join(items)
        return text_at(self._root, path)

    def _store(self, field: str, path: KeyPath, typed: str) -> None:
        if field in _OPTIONAL and not typed.strip():
            self._root = nodes.without(self._root, path)
        else:
            self._set(path, self._value(field, path, typed))

    def _value(self, field: str, path: KeyPath, typed: str) -> Node:
        if field in _NUMBERS:
            return nodes.number(typed.strip())
        if field == "variables":
            return Node(0, _variables(typed, mapping_at(self._root, path)))
        if field == "data_sets":
            return Node(0, [string(line.strip()) for line in typed.split("\n") if line.strip()])
        if field == "commands" and not self.is_v1:
            lines = [line.rstrip() for line in typed.strip().split("\n")]
            # Each item of the list is trimmed, which a here-document would not survive.
            is_plain = all(line and line == line.lstrip() for line in lines)
            return Node(0, list(map(string, lines)) if is_plain else [string("\n".join(lines))])
        return string(typed.strip())

    def _set(self, path: KeyPath, value: Node) -> None:
        self._root = with_value(self._root, path, value)

    def _change_role(self, key: str | int, field: str, typed: str) -> None:
        if field in self._role_keys:
            self._store(field, ("taskRoles", key, *self._role_keys[field]), typed)
        elif field == "remove":
            self._remove_role(key)
        elif field == "name":
            self._rename_role(str(key), typed.strip())
        elif field == "image" and not self.is_v1:
            self._set_image(key, typed.strip())

    def _add_role(self) -> None:
        """As a copy of the last, which runs as it is."""
        last = node_at(self._root, ["taskRoles", self._roles()[-1]])
        name = nodes.unused("role", {self.role(index)["name"] for index in range(self.role_count)})
        if self.is_v1:
            roles = [*list_at(self._root, ["taskRoles"]), with_value(last, ["name"], name)]
            self._set(["taskRoles"], Node(0, roles))
        else:
            self._set(["taskRoles", name], last)

    def _remove_role(self, key: str | int) -> None:
        if isinstance(key, int):
            roles = list_at(self._root, ["taskRoles"])
            self._set(["taskRoles"], Node(0, roles[:key] + roles[key + 1 :]))
            return
        for path in list(self._mappings_by_role()):
            self._root = nodes.without(self._root, [*path, key])

    def _rename_role(self, old: str, new: str) -> None:
        if new != old and new in self._roles():
            raise PageError(HTTPStatus.CONFLICT, _("Another role is called %(name)s.", name=new))
        for path in list(self._mappings_by_role()):
            self._root = nodes.with_key_renamed(self._root, path, old, new)

    def _mappings_by_role(self) -> Iterator[KeyPath]:
        yield ("taskRoles",)
        yield ("extras", "hivedScheduler", "taskRoles")
        for index in range(len(list_at(self._root, ["deployments"]))):
            yield ("deployments", index, "taskRoles")

    def _image_of(self, role: str | int) -> str:
        index = self._prerequisite_of(role)
        uris = [] if index is None else list_at(self._root, ["prerequisites", index, "uri"])
        return text_at(uris[0], ()) if uris else ""

    def _prerequisite_of(self, role: str | int) -> int | None:
        wanted = (text_at(self._root, ["taskRoles", role, "dockerImage"]), "dockerimage")
        for index, item in enumerate(list_at(self._root, ["prerequisites"])):
            if (text_at(item, ["name"]), text_at(item, ["type"]).lower()) == wanted:
                return index
        return None

    def _set_image(self, role: str | int, uri: str) -> None:
        """A role that shared its image with others gets one of its own."""
        index, items = self._prerequisite_of(role), list_at(self._root, ["prerequisites"])
        users = [other for other in self._roles() if self._prerequisite_of(other) == index]
        if index is not None and users == [role]:
            self._set(["prerequisites", index, "uri"], string(uri))
            return
        name = nodes.unused("image", {text_at(item, ["name"]) for item in items})
        image = {"name": string(name), "type": string("dockerimage"), "uri": string(uri)}
        self._set(["prerequisites"], Node(0, [*items, Node(0, image)]))
        self._set(["taskRoles", role, "dockerImage"], string(name))


def _variable_lines(variables: dict[str, Node]) -> dict[str, tuple[str, Node]]:
    return {
        f"{name}={text_at(value, ())}".replace("\n", "\N{RETURN SYMBOL}"): (name, value)
        for name, value in variables.items()
    }


def _variables(typed: str, old: dict[str, Node]) -> dict[str, Node]:
    """A line that was not touched keeps its value exactly."""
    untouched, variables = _variable_lines(old), {}
    for line in filter(str.strip, typed.split("\n")):
        name, _equals, value = line.replace("\N{RETURN SYMBOL}", "\n").partition("=")
        name, node = untouched.get(line, (name.strip(), string(value)))
        variables[name] = node
    return variables
