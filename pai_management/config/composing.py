"""YAML as nodes that know their exact place in the text."""

from copy import copy
from typing import Any

import yaml

from pai_formats.documents.parsing import PARSER


def compose(text: str) -> yaml.Node | None:
    return _Composer(text).get_single_node()


class _Composer(yaml.composer.Composer, yaml.resolver.BaseResolver):
    def __init__(self, text: str) -> None:
        yaml.composer.Composer.__init__(self)
        yaml.resolver.BaseResolver.__init__(self)
        # The parser that read the file. PyYAML's other one refuses a tab between words.
        parser = PARSER(text)
        self.check_event = parser.check_event
        self.peek_event = parser.peek_event
        self.get_event = parser.get_event

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """PyYAML gives an alias the place of its anchor, where an edit would then land."""
        event = self.peek_event()
        node = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            node = copy(node)
            node.start_mark, node.end_mark = event.start_mark, event.end_mark
            if isinstance(node, yaml.CollectionNode):
                node.flow_style = True
        return node
