import re
from pathlib import Path

import pytest

from pai_management.cli.config import FILE_KINDS
from pai_management.config.schemas import json_schema

PAGE = Path(__file__).parents[2] / "docs" / "configuration.md"


@pytest.mark.parametrize("kind", FILE_KINDS)
def test_every_key_is_in_the_manual(kind):
    schema = json_schema(kind)
    keys = {key for part in (schema, *schema["$defs"].values()) for key in part["properties"]}
    code = " ".join(re.findall(r"`([^`\n]+)`", PAGE.read_text()))
    assert keys - set(re.findall(r"[\w-]+", code)) == set()
