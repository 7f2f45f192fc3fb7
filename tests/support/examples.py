"""The examples, as a user has them after following examples/README.md."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

from tests.support.installs import PROJECT

EXAMPLES = PROJECT / "examples"


def example_with_digits(name, folder):
    """Copies examples/NAME to FOLDER/examples/NAME, puts the digits there, and returns that."""
    copy = shutil.copytree(EXAMPLES / name, folder / "examples" / name)
    subprocess.run([sys.executable, EXAMPLES / "digits.py", copy], check=True)
    return copy


def commands_in(page):
    """Each `sh` block of a page, as a list of its lines."""
    return [block.splitlines() for block in re.findall(r"(?s)```sh\n(.*?)```", page.read_text())]


def type_as(researcher, admin, folder, line, **options):
    """Has a shell in `folder` run the line, with that researcher's login."""
    token = researcher.api.headers["Authorization"].removeprefix("Bearer ")
    path = f"{Path(sys.executable).parent}:{admin.home}:{os.environ['PATH']}"
    with patch.dict(os.environ, PAI_MASTER=admin.api_url, PAI_TOKEN=token, PATH=path):
        return admin.run("env", "-C", folder, "sh", "-c", line, **options)


def number_after(words, output):
    [number] = re.findall(rf"{re.escape(words)} *([\d.]+)", output)
    return float(number)
