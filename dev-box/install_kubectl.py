"""Puts the default bundle's kubectl at the given path, without building the rest of the bundle."""

import shutil
import sys
from pathlib import Path

from pai_client.cli.output import print_failure
from pai_formats.problems import PaiError
from pai_management.bundle import fetch_kubectl
from pai_management.cli.output import terminal_progress

if __name__ == "__main__":
    destination = Path(sys.argv[1])
    try:
        with terminal_progress() as progress:
            shutil.copyfile(fetch_kubectl(progress).path, destination)
    except PaiError as error:
        print_failure(error)
        sys.exit(1)
    destination.chmod(0o755)
