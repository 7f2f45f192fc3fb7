"""Moving SeaweedFS's volumes, which hold the contents of the homes and data sets."""

import json
import re
import time
from collections import Counter
from collections.abc import Sequence

from pai_formats.health.diagnosis import is_pod_ready
from pai_formats.problems import PaiError, Problem
from pai_management.config import Machine
from pai_management.machines.refreshing import refresh_alone
from pai_management.machines.stores.store import Assessment, SilentServerError, Store
from pai_management.machines.stores.volumes import PORT, Server, plan_transfers
from pai_management.remote import for_each
from pai_management.services.api import DAEMON_SET, POD, Api
from pai_management.services.manifests import NAMESPACE, Manifest
from pai_management.services.objects import remove

_MASTER_PORT = 4333
_FAILED_FILE = re.compile(r"file:(/(?:pai|buckets)/.*) failed verify fileId (\d+),")
# For one volume, which holds a GiB, and for SeaweedFS's own upkeep to give its lock up.
_TRANSFER_SECONDS = 1800
_VERIFY_SECONDS = 6 * 3600
_REGISTRATION_SECONDS = 60


class SharedStorage(Store):
    title, group = "the shared storage", "storage"
    index_service, index_folder = "storage", "index"
    contents_service, contents_folder = "storage", "contents"

    def is_running(self) -> bool:
        return not self.cluster.config.services.storage.existing and super().is_running()

    def has_index(self) -> bool:
        return not self.cluster.config.services.storage.existing and super().has_index()

    def assess(self, leaving: Sequence[Machine]) -> Assessment:
        staying, going = self._servers(self._listed), self._servers(leaving)
        addresses = {server.address for server in staying}
        return Assessment(
            bytes_to_copy=sum(transfer.size for transfer in plan_transfers(staying, going)),
            room=sum(server.room for server in staying),
            holders=[machine for machine in self._listed if machine.address in addresses],
            silent=[machine for machine in self._listed if machine.address not in addresses],
            unreadable=self._unreadable([*staying, *going]),
            is_stranded=not staying and any(server.volumes for server in going),
        )

    def evacuate(self, leaving: Sequence[Machine]) -> None:
        """One at a time: a volume that is made at the last moment has its other copy elsewhere."""
        for machine in leaving:
            if self._servers([machine]):
                with self.progress.step(f"Move the shared files off {machine.node_name}"):
                    self._transfer_all(leaving)
                    self._stop_server(machine)
        # A volume that lacks a copy takes no writes, so a lone machine is told at once.
        # Only then, since a refresh waits for the mounts, which a leaver may never get ready.
        if self._wants_too_many_copies():
            refresh_alone(self.cluster, self.index_service, self.progress, self.bundle_file)
            self._match_copies_to_machines()

    def forget(self, gone: Sequence[Machine]) -> None:
        """SeaweedFS forgets a server along with its connection."""

    def give_up_unreadable(self) -> None:
        """The files keep their names, and give an error when they are read."""

    def refill(self) -> None:
        with self.progress.step("Restore the copies of the shared files"):
            self._transfer_all(())

    @property
    def _listed(self) -> list[Machine]:
        return list(self.cluster.config.services.storage.folders)

    def _servers(self, machines: Sequence[Machine]) -> list[Server]:
        """Of those that serve."""
        pods = self.cluster.api.find(POD, labels="pai/storage=disks", namespace=NAMESPACE)
        ready = {pod["status"]["hostIP"] for pod in pods if is_pod_ready(pod)}

        def ask(address: str) -> Server | None:
            try:
                with self._get(address, PORT, "/status", 30) as response:
                    return Server.from_status(address, json.load(response))
            except SilentServerError:
                return None

        return list(
            filter(None, for_each([m.address for m in machines if m.address in ready], ask))
        )

    def _transfer_all(self, leaving: Sequence[Machine]) -> None:
        """Plans again until nothing is left, since jobs fill new volumes meanwhile."""
        tries: Counter[str] = Counter()
        errors: list[str] = []
        while transfers := list(
            plan_transfers(self._servers(self._listed), self._servers(leaving))
        ):
            # SeaweedFS's own upkeep may come between, so a transfer gets a second try.
            first = transfers[0]
            tries[first.command] += 1
            if tries[first.command] > 2:
                cause = f"SeaweedFS could not copy its volume {first.volume} to this machine."
                fix = "Make room on its disks, or add a machine, and run this again."
                raise PaiError(Problem(cause, fix, first.target, "\n".join(errors)))
            for transfer in transfers:
                said = self._shell("lock", transfer.command, "unlock", seconds=_TRANSFER_SECONDS)
                if errors := re.findall(r"^error: .*", said, re.MULTILINE):
                    break

    def _stop_server(self, machine: Machine) -> None:
        api = self.cluster.api
        remove(api, list(filter(None, [_daemon_set(api, machine)])))
        remove(api, api.find(POD, labels=f"pai/machine={machine.node_name}", namespace=NAMESPACE))

    def _wants_too_many_copies(self) -> bool:
        if self.cluster.config.services.storage.is_replicated:
            return False
        return any(v.copies > 1 for s in self._servers(self._listed) for v in s.volumes.values())

    def _match_copies_to_machines(self) -> None:
        deadline = time.monotonic() + _REGISTRATION_SECONDS
        while self._wants_too_many_copies():
            if time.monotonic() > deadline:
                cause = "The shared storage's older volumes still want two copies."
                self.progress.warn(Problem(cause, "Its upkeep mends that within ten minutes."))
                return
            single = "volume.configure.replication -replication=000 -collectionPattern=*"
            self._shell("lock", single, "unlock", seconds=_TRANSFER_SECONDS)
            time.sleep(1)

    def _unreadable(self, serving: Sequence[Server]) -> list[str]:
        with self._get(self._master, _MASTER_PORT, "/cluster/status", 30) as response:
            numbers = range(1, json.load(response).get("MaxVolumeId", 0) + 1)
        # Going through all files is slow, and needless while every volume is there.
        if not (absent := set(numbers).difference(*(server.volumes for server in serving))):
            return []
        said = self._shell("fs.verify /", seconds=_VERIFY_SECONDS)
        if not re.search(r"verified \d+ files", said):
            fix = "Read `paictl service logs -n storage`, and run this again."
            raise PaiError(
                Problem("The shared files could not be checked.", fix, detail=said[-500:])
            )
        failed = _FAILED_FILE.findall(said)
        return list(dict.fromkeys(path for path, volume in failed if int(volume) in absent))

    @property
    def _master(self) -> str:
        return self.cluster.config.platform_master.address

    def _shell(self, *commands: str, seconds: int) -> str:
        """What it says. Its exit status tells nothing of the commands."""
        shell = ["weed", "shell", f"-master={self._master}:{_MASTER_PORT}"]
        lines = "".join(f"{command}\n" for command in commands)
        result = self._execute("storage-index/master", shell, "asking SeaweedFS", seconds, lines)
        return result.stdout + result.stderr


def served_folders(api: Api, machine: Machine) -> list[str]:
    """The cluster knows these even of a machine that the configuration no longer lists."""
    server = _daemon_set(api, machine)
    volumes = server["spec"]["template"]["spec"]["volumes"] if server else ()
    return [volume["hostPath"]["path"] for volume in volumes if "hostPath" in volume]


def _daemon_set(api: Api, machine: Machine) -> Manifest | None:
    return api.get(DAEMON_SET, f"storage-disks-{machine.node_name}")
