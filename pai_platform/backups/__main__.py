"""`python3 -m pai_platform.backups`, on the master."""

import logging
import lzma
import signal
import sys
import time
from functools import partial
from pathlib import Path

from pai_formats.backups.results import CONFIG_MAP
from pai_platform.backups.keeper import Keeper
from pai_platform.backups.places import place_of
from pai_platform.backups.settings import Schedule
from pai_platform.backups.taking import take_backup
from pai_platform.kube.api import KubernetesApi, KubernetesError
from pai_platform.kube.service_account import ServiceAccount

logger = logging.getLogger(__name__)

_SETTINGS = Path("/etc/pai")
_RESULT = f"namespaces/pai/configmaps/{CONFIG_MAP}"
_PAUSE_SECONDS = 15


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    for talkative in ("asyncssh", "httpx"):
        logging.getLogger(talkative).setLevel(logging.WARNING)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    if not (account := ServiceAccount.find()):
        sys.exit("This runs only in the pod of the service `backup`.")
    api = KubernetesApi(f"https://{account.address}", account.tls, account.headers)
    schedule = Schedule.model_validate_json((_SETTINGS / "schedule.json").read_bytes())
    configuration = lzma.decompress((_SETTINGS / "configuration.tar.xz").read_bytes())
    place = place_of(schedule)
    keeper = Keeper(schedule, place.address, partial(take_backup, schedule, configuration, place))

    unstored: dict[str, str] = {}
    while True:
        try:
            if not unstored and keeper.is_due(
                api.call("GET", _RESULT).get("data", {}), time.time()
            ):
                unstored = keeper.run(time.time)
            if unstored:
                api.call("PATCH", _RESULT, body={"data": unstored})
                unstored = {}
        except KubernetesError as error:
            logger.warning("%s", error)
        time.sleep(_PAUSE_SECONDS)


if __name__ == "__main__":
    main()
