"""`python3 -m pai_platform.firewall` keeps this machine's rules until the service is stopped."""

import logging
import os
import signal
import sys
import time
from ipaddress import IPv4Network
from pathlib import Path
from threading import Event

from pai_platform.firewall import fence, guard, kernel
from pai_platform.firewall.bridge_ports import read_bridge_ports
from pai_platform.firewall.kubernetes import Kubernetes, Watch
from pai_platform.firewall.members import SERVICES_NAMESPACE, read_machine, read_pod
from pai_platform.firewall.rules import render_rules

logger = logging.getLogger(__name__)

FOLDER = Path("/var/lib/paictl/firewall")
CNI_RECORDS = Path("/var/lib/cni/results")
SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
READY_FILE = Path("/tmp/ready")
DAEMON_SET = f"/apis/apps/v1/namespaces/{SERVICES_NAMESPACE}/daemonsets/job-firewall"

# Another firewall's reload may wipe the rules, so they are loaded again even if nothing changed.
RELOAD_SECONDS = 15
# Resting this many times as long as it worked caps the agent's load, however busy the cluster is.
REST_RATIO = 5


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    kubernetes = Kubernetes(f"https://{host}:{port}", SERVICE_ACCOUNT)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        kernel.leave_tools(FOLDER)
        keep_rules(
            kubernetes,
            os.environ["NODE_NAME"],
            IPv4Network(os.environ["POD_RANGE"]),
            admitted=[IPv4Network(word) for word in os.environ["ADMITTED"].split()],
            isolates=os.environ["ISOLATES"] == "true",
        )
    finally:
        # An update, an eviction and a shutdown end the agent too, and must leave the rules.
        if kubernetes.is_deleted(DAEMON_SET):
            guard.withdraw_permits()
            kernel.remove_everything(FOLDER)
            logger.info("The service is stopped, so the rules are removed.")


def keep_rules(
    kubernetes: Kubernetes,
    node: str,
    pod_range: IPv4Network,
    *,
    admitted: list[IPv4Network],
    isolates: bool,
) -> None:
    """Isolation needs the pods to be on a bridge. The guard and the fence work with any network."""
    changed = Event()
    nodes = Watch(kubernetes, "nodes", read_machine, changed.set)
    pods = Watch(kubernetes, "pods", read_pod, changed.set)
    engines = Watch(kubernetes, "pods", guard.read_guarded, changed.set, f"spec.nodeName={node}")
    fenced = Watch(kubernetes, "pods", fence.read_fenced, changed.set, labels=fence.GIVEN_UP)
    watches = (nodes, pods, engines, fenced)
    for watch in watches:
        watch.start()
    loaded, reload_at = "", 0.0
    while all(watch.is_alive() for watch in watches):
        changed.wait(RELOAD_SECONDS)
        changed.clear()
        began = time.thread_time()
        machines = nodes.views()
        here = next((machine for machine in machines if machine.name == node), None)
        if not (here and all(watch.is_listed for watch in watches)):
            continue
        members, guarded = pods.views(), engines.views()
        rules = guard.render_guard(guarded, machines, pod_range, admitted, members)
        rules = boot_rules = rules + fence.render_fence(here, machines, fenced.views())
        if isolates:
            ports = read_bridge_ports(CNI_RECORDS)
            rules += render_rules(here, pod_range, machines, members, ports)
        guard.withdraw_permits(kept=guarded)
        if rules != loaded or time.monotonic() >= reload_at:
            kernel.load(rules)
            loaded, reload_at = rules, time.monotonic() + RELOAD_SECONDS
            if isolates:
                # No pod keeps its address through a restart of its machine.
                lasting = [pod for pod in members if pod.on_host_network]
                boot_rules += render_rules(here, pod_range, machines, lasting, {})
            kernel.leave_boot_rules(FOLDER, boot_rules)
            READY_FILE.touch()
        guard.grant_permits(guarded)
        time.sleep(REST_RATIO * (time.thread_time() - began))
    sys.exit("A watch has failed, as shown above. The rules stay until the agent is restarted.")


if __name__ == "__main__":
    main()
