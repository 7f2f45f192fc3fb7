"""Parts of k8s-bootup, each as a program, for hosts that could not take the rest.

python -m benchmarks.parts preflight|relay|send-each CONFIGURATION_FOLDER
"""

import sys
from contextlib import closing
from pathlib import Path

from pai_management.bundle import DIRECT, Relay, relay_among, send_files
from pai_management.bundle.delivery import send_layers
from pai_management.cluster.bootup import aim, check
from pai_management.cluster.steps.images import EVERYWHERE
from pai_management.cluster.survey import Survey, take_survey
from pai_management.cluster.target import Host
from pai_management.config import load_configuration
from pai_management.progress import Progress
from pai_management.remote import Fleet, connect_all, for_each

_QUIET = Progress()


def main(part: str, folder: Path) -> None:
    config = load_configuration(folder)
    with connect_all(machine.login for machine in config.machines) as fleet:
        survey = take_survey(config, fleet)
        check(survey, _QUIET, skip_unreachable=False)
        if part != "preflight":
            relay = relay_among(config.machines, fleet, _QUIET) if part == "relay" else DIRECT
            _send_a_workers_share(survey, fleet, relay)


def _send_a_workers_share(survey: Survey, fleet: Fleet, relay: Relay) -> None:
    def send(host: Host) -> None:
        connection, bundle = fleet[host.machine.login], host.bundle
        send_files(connection, bundle.files, _QUIET, relay)
        images = [bundle.images[name] for name in EVERYWHERE]
        send_layers(connection, images, host.facts.inventory, _QUIET, relay)

    with closing(relay):
        for_each(aim(survey, _QUIET, None).hosts, send)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
