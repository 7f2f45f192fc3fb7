"""`python3 -m pai_platform PROCESS` starts one of the platform's processes."""

import argparse
import logging
import signal
import sys

from pai_client.importing import import_for_good
from pai_formats.problems import PaiError
from pai_platform.settings import load_settings

# Imported on demand, so that each process pays only for its own libraries.
MODULES = {
    "api": "pai_platform.api.server",
    "scheduler": "pai_platform.jobs.controller",
    "portal": "pai_platform.portal.server",
    "dashboard": "pai_platform.dashboard.server",
    "end-to-end-test": "pai_platform.self_test",
    "reset-admin": "pai_platform.accounts.admin_reset",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m pai_platform")
    parser.add_argument("process", choices=MODULES)
    process = parser.parse_args().process

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    for talkative in ("alembic", "httpx"):
        logging.getLogger(talkative).setLevel(logging.WARNING)
    # A container's first process ignores SIGTERM unless it has a handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        settings = load_settings()
        import_for_good(MODULES[process]).main(settings)
    except PaiError as error:
        sys.exit("\n".join(f"{problem} {problem.fix}" for problem in error.problems))


if __name__ == "__main__":
    main()
