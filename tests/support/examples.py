"""The examples, as a user has them after following examples/README.md."""

import shutil
import subprocess
import sys

from tests.support.installs import PROJECT

EXAMPLES = PROJECT / "examples"


def example_with_digits(name, folder):
    """Copies examples/NAME to FOLDER/examples/NAME, puts the digits there, and returns that."""
    copy = shutil.copytree(EXAMPLES / name, folder / "examples" / name)
    subprocess.run([sys.executable, EXAMPLES / "digits.py", copy], check=True)
    return copy
