"""k8s-bootup on three lab machines, beside bare kubeadm, a shell script and an Ansible playbook.

Every side ends when all nodes are Ready and the cluster's DNS answers. `k8s-clean --force` bares
the machines between turns. paictl logs in with a password and uses sudo; the peers log in as root.
"""

import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks import peers
from benchmarks.figures import Comparison, Figure, Profile, Target
from benchmarks.lab_cluster import lab_folder
from benchmarks.peers.kit import write_kit
from benchmarks.timing import Usage, middle, paictl, seconds_of, timed
from pai_management.cluster.bootup import MACHINE_STEPS, Plan, examine, make_plan
from pai_management.cluster.steps.control_plane import start_control_plane
from pai_management.cluster.target import Host
from pai_management.config import load_configuration
from pai_management.lab.model import KNOWN_HOSTS, SSH_KEY
from pai_management.progress import Progress
from pai_management.remote import connect_all, for_each

_QUIET = Progress()
_HELD, _BARE, _AGAIN = "k8s-bootup, bundle held", "k8s-bootup, bare machines", "Unchanged re-run"
_FLOOR, _SCRIPT, _PLAYBOOK, _REPLAY = (
    "Bare kubeadm",
    "A shell script",
    "Ansible",
    "Ansible's re-run",
)
_ROWS = (
    (_HELD, _FLOOR, Target.at_most(1.3)),
    (_BARE, _SCRIPT, Target.at_most(1)),
    (_BARE, _PLAYBOOK, Target.faster(2.5)),
    (_AGAIN, _REPLAY, Target.faster(10)),
)


def measure(runs: int) -> Iterator[Figure]:
    took: dict[str, list[Usage]] = defaultdict(list)
    with lab_folder() as folder:
        machines = Machines(folder)
        for _ in range(runs):
            for side, usage in machines.take_turns():
                took[side].append(usage)
    for ours, peer, target in _ROWS:
        yield Comparison(ours, seconds_of(took[ours]), peer, seconds_of(took[peer]), target)
    for side in (_HELD, _FLOOR, _BARE, _SCRIPT, _AGAIN):
        usage = middle(took[side])
        yield Profile(side, [*usage.steps(), ("in all", usage.seconds)])


class Machines:
    def __init__(self, folder: Path) -> None:
        self._folder, self._kit = folder, folder.with_name("kit")
        self._config = load_configuration(folder)
        self._addresses = [machine.address for machine in self._config.machines]
        with connect_all(machine.login for machine in self._config.machines) as fleet:
            plan = make_plan(examine(self._config, fleet, _QUIET))
        self._prepare(plan)
        with connect_all([self._config.master.login]) as fleet:
            write_kit(self._kit, plan, fleet[self._config.master.login])
        self._plan = plan

    def take_turns(self) -> Iterator[tuple[str, Usage]]:
        self._bare()
        yield _BARE, self._boot_up()
        yield _AGAIN, self._boot_up()
        self._bare()
        yield _SCRIPT, self._script("both")
        self._bare()
        yield _PLAYBOOK, self._playbook()
        yield _REPLAY, self._playbook()
        self._bare()
        self._prepare(self._plan)
        yield _HELD, self._boot_up()
        self._bare()
        self._script("copy")
        yield _FLOOR, self._script("init")

    def _bare(self) -> None:
        paictl("cluster", "k8s-clean", "-p", self._folder, "--force", "--yes")
        subprocess.run(["sync"], check=True)  # Or etcd's first write would wait for all of it.

    def _prepare(self, plan: Plan) -> None:
        """As far as the floor's machines are before its clock starts."""
        steps = MACHINE_STEPS[: MACHINE_STEPS.index(start_control_plane)]

        def prepare(host: Host) -> None:
            for change in (change for step in steps for change in step(host)):
                change.apply(fleet[host.machine.login], _QUIET)

        with connect_all(machine.login for machine in self._config.machines) as fleet:
            for_each(plan.target.hosts, prepare)

    def _boot_up(self) -> Usage:
        return paictl("cluster", "k8s-bootup", "-p", self._folder)

    def _script(self, work: str) -> Usage:
        with tempfile.TemporaryDirectory() as sockets:
            options = (
                f"-F none -i {SSH_KEY} -o UserKnownHostsFile={KNOWN_HOSTS} "
                "-o KexAlgorithms=curve25519-sha256 -c aes128-gcm@openssh.com "
                f"-o ControlMaster=auto -o ControlPersist=30 -o ControlPath={sockets}/%h"
            )
            script, variables = peers.FOLDER / "bootup.sh", {"SSH_OPTIONS": options}
            return timed(script, work, self._kit, *self._addresses, variables=variables)

    def _playbook(self) -> Usage:
        master, *workers = self._addresses
        inventory = {
            "all": {"vars": {"ansible_user": "root"}},
            "master": {"hosts": {master: None}},
            "workers": {"hosts": dict.fromkeys(workers)},
        }
        playbooks = (peers.FOLDER / "preflight.yaml", self._kit / "bootup.yaml")
        with peers.ansible(inventory, SSH_KEY, KNOWN_HOSTS) as (command, variables):
            return timed(*command, *playbooks, variables=variables)
