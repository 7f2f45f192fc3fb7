"""`python3 -m pai_platform.device_plugin` offers this machine's cards until it is stopped."""

import logging
import os
import signal
import sys
import time
from pathlib import Path

from pai_platform.device_plugin.inspection import Inspector
from pai_platform.device_plugin.machine import Machine
from pai_platform.device_plugin.metrics import MetricsFile
from pai_platform.device_plugin.node import Node
from pai_platform.device_plugin.plugin import Plugin

MACHINE = Machine(Path("/host"))
KUBELET_FOLDER = Path("/var/lib/kubelet")
SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
ROUND_SECONDS = 1


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    node = Node(f"https://{host}:{port}", os.environ["NODE_NAME"], SERVICE_ACCOUNT)
    inspector, plugin = Inspector(MACHINE), Plugin(MACHINE, KUBELET_FOLDER)
    metrics = MetricsFile(MACHINE)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    inspector.start()
    try:
        while inspector.is_alive():
            if (cards := inspector.cards) is not None:
                slots = plugin.offer(cards)
                metrics.update(slots, inspector.readings)
                node.publish(slots)
            time.sleep(ROUND_SECONDS)
    finally:
        metrics.remove()
        plugin.close()
        node.publish(None)
    sys.exit("Inspecting the cards has failed, as shown above.")


if __name__ == "__main__":
    main()
