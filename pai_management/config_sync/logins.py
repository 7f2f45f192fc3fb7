"""SSH accounts, passwords and key files are each admin's own, and never enter the cluster."""

import json
import re
from collections.abc import Iterator, Mapping

import yaml

from pai_formats.documents.parsing import PARSER
from pai_formats.problems import PaiError, Problem
from pai_management.config import file_names
from pai_management.config.splicing import add_entries, splice

Owner = tuple[str, ...]
"""The keys that lead to a mapping. A machine of the list goes by its address."""
Logins = Mapping[tuple[Owner, str], str]
"""Values by their owner and their key's usual spelling."""

DEFAULTS = "default-machine-properties"

_BLANK = "null"
_FILES = (file_names.MACHINES, file_names.LAYOUT, file_names.INSTALLER)
_USUAL_KEYS = {
    "user": "username",
    "username": "username",
    "sshusername": "username",
    "password": "password",
    "sshpassword": "password",
    "keyfilepath": "keyfile-path",
    "sshkeyfilepath": "keyfile-path",
    "sshknownhosts": "ssh-known-hosts",
}
_INSTALLER_KEYS = {"username": "user", "keyfile-path": "ssh_key_file_path"}
_BLANK_LINE = re.compile(rf"^ *([\w-]+): +{_BLANK}\n", re.MULTILINE)


def holds_logins(name: str) -> bool:
    return file_names.usual_name(name) in _FILES


def read_logins(text: str) -> Logins:
    return {place: node.value for place, node in _values(text) if not _is_blank(node)}


def without_logins(text: str, file: str) -> str:
    """Each value becomes null. Every other character stays."""
    nodes = {node for _, node in _values(text) if not _is_blank(node)}
    for node in sorted(nodes, key=lambda node: -node.start_mark.index):
        if text[node.start_mark.index] == "&":
            cause = "A login with an `&anchor` cannot be kept out of the cluster's copy."
            where = f"{file}:{node.start_mark.line + 1}"
            raise PaiError(Problem(cause, "Write the value out wherever it is used.", where))
        text = _replaced(text, node, _BLANK)
    return text


def without_blank_logins(text: str) -> str:
    """So that two admins' files are alike, though one has a password and the other a key."""
    return _BLANK_LINE.sub(lambda line: "" if _usual(line[1]) else line[0], text)


def with_logins(text: str, logins: Logins) -> str:
    """Those of a machine that is no longer listed are dropped."""
    for (owner, key), value in logins.items():
        mapping = dict(_mappings(_compose(text))).get(owner)
        if node := dict(_values(text)).get((owner, key)):
            text = _replaced(text, node, _quoted(value))
        elif mapping:
            text = add_entries(text, mapping, {_spelled(owner, key): value})
        elif owner == (_plain(DEFAULTS),):
            text = splice(text, {DEFAULTS: {key: value}})
        elif not owner:
            text = splice(text, {_spelled(owner, key): value})
    return text


def as_defaults(name: str, values: Mapping[str, str]) -> Logins:
    """For every machine, as the file of this name has them."""
    owner = () if file_names.usual_name(name) == file_names.INSTALLER else (_plain(DEFAULTS),)
    return {(owner, key): value for key, value in values.items()}


def _values(text: str) -> Iterator[tuple[tuple[Owner, str], yaml.ScalarNode]]:
    for owner, mapping in _mappings(_compose(text)):
        for key, node in mapping.value:
            if (usual := _usual(str(key.value))) and isinstance(node, yaml.ScalarNode):
                yield (owner, usual), node


def _mappings(
    node: yaml.Node | None, owner: Owner = ()
) -> Iterator[tuple[Owner, yaml.MappingNode]]:
    if isinstance(node, yaml.MappingNode):
        yield owner, node
        for key, value in node.value:
            yield from _mappings(value, (*owner, _plain(str(key.value))))
    elif isinstance(node, yaml.SequenceNode):
        for item in (each for each in node.value if isinstance(each, yaml.MappingNode)):
            addresses = (str(v.value) for k, v in item.value if _plain(str(k.value)) == "hostip")
            yield from _mappings(item, (*owner, next(addresses, "")))


def _compose(text: str) -> yaml.Node | None:
    root: yaml.Node | None = yaml.compose(text, PARSER)
    return root


def _replaced(text: str, node: yaml.Node, value: str) -> str:
    start = node.start_mark.index
    end = start + len(text[start : node.end_mark.index].rstrip())
    return text[:start] + " " * (text[start - 1] == ":") + value + text[end:]


def _is_blank(node: yaml.ScalarNode) -> bool:
    return not node.style and node.value in ("", "~", _BLANK)


def _quoted(value: str) -> str:
    is_plain = re.fullmatch(r"(~/|[a-zA-Z/])[\w./-]*", value) and yaml.safe_load(value) == value
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def _spelled(owner: Owner, key: str) -> str:
    if not owner:
        return _INSTALLER_KEYS.get(key, key)
    return f"ssh-{key}" if owner[-1] == "sshjumphost" else key


def _usual(key: str) -> str | None:
    return _USUAL_KEYS.get(_plain(key))


def _plain(key: str) -> str:
    return re.sub(r"[-_\s]", "", key.lower())
