"""A lab of three machines, and its configuration folder, for the length of a benchmark."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.timing import paictl
from pai_management import lab
from pai_management.progress import Progress


@contextmanager
def lab_folder() -> Iterator[Path]:
    """The machines are bare, but for the Python that Ansible needs. The bundle is in the cache."""
    if lab.current_lab():
        sys.exit("A lab is up. Run `paictl lab down` first.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "configuration")
        try:
            quick_start = lab.up(Progress(), 3, packages=["python3"]).quick_start
            paictl("cluster", "generate-configuration", "-i", quick_start, "-o", folder)
            paictl("bundle", "build", "-p", folder)
            yield folder
        finally:
            lab.down(Progress())
