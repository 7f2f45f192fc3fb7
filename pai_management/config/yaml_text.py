"""Values as YAML that reads back the same under YAML 1.1 and 1.2."""

import re

import yaml

_NEEDS_NO_QUOTES = re.compile(r"[A-Za-z/][\w./-]*|\d+(\.\d+){3}(/\d+)?|\d+[MG]i", re.ASCII)


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = None if _NEEDS_NO_QUOTES.fullmatch(text) else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def to_yaml(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
