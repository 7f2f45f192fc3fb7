"""The storage service without Kubernetes: its rendered pods, run from its image on loopback.

Each container has a mount namespace of its own, so nothing is ever mounted on this host.
"""

import os
import secrets
import shlex
import signal
import subprocess
import tomllib
from base64 import b64decode
from contextlib import contextmanager, suppress
from pathlib import Path

from pai_formats.health.objects import pod_template
from pai_management.config import load_configuration
from pai_management.machine_paths import STORAGE_RUN
from pai_management.services.manifests import WORKLOADS
from tests.support.admin import eventually
from tests.support.bundles import real_bundle, unpack
from tests.support.services import MACHINES, make_configuration, rendered

THIRD_MACHINE = MACHINES.splitlines()[-1].replace("two", "three").replace(".2,", ".3,")


def three_machines(folder, sections=None):
    make_configuration(folder)
    (folder / "cluster-configuration.yaml").write_text(MACHINES + THIRD_MACHINE)
    if sections:
        (folder / "services-configuration.yaml").write_text(sections)
    return load_configuration(folder)


class Engine:
    def __init__(self, folder, sections=None):
        self._folder, self._running = folder, {}
        self._network = f"127.{1 + secrets.randbelow(250)}.{secrets.randbelow(256)}."
        self._root = unpack(real_bundle().images["storage"].layers, folder / "image")
        (self._root / "etc/hosts").write_text("127.0.0.1 localhost\n")
        self.config = three_machines(folder, sections)
        self._manifests = rendered(self.config, "storage")
        self.master = f"{self._network}1"
        self.workers = {"two": f"{self._network}2", "three": f"{self._network}3"}

    def start(self, workload, machine="one"):
        (pod,) = (pod_template(m)["spec"] for m in self._objects(WORKLOADS, workload))
        self._running[workload, machine] = [
            self._run(container, pod["volumes"], self._folder / machine)
            for container in pod["containers"]
        ]

    def kill(self, workload, machine="one"):
        for process in self._running.pop((workload, machine)):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def mount_on(self, machine):
        """Once it is ready."""
        (process,) = self._running["storage-mount", machine]
        root = Path(f"/proc/{process.pid}/root")

        def is_ready():
            assert process.poll() is None, (self._folder / machine / "mount.log").read_text()
            return root.readlink() == self._root and (root / "tmp/ready").exists()

        eventually(is_ready)
        return root / STORAGE_RUN.lstrip("/") / "mount"

    def maintain(self):
        """Runs at once what the master runs every ten minutes."""
        (process, _) = self._running["storage-index", "one"]
        root = Path(f"/proc/{process.pid}/root")
        settings = tomllib.loads((root / "etc/seaweedfs/master.toml").read_text())
        shell = ["chroot", root, "/usr/local/bin/weed", "shell", f"-master={self.master}:4333"]
        script = settings["master"]["maintenance"]["scripts"]
        done = subprocess.run(shell, input=script, text=True, capture_output=True, check=True)
        return done.stdout + done.stderr

    def close(self):
        for workload, machine in list(self._running):
            self.kill(workload, machine)

    def _objects(self, kinds, name):
        return [m for m in self._manifests if m["kind"] in kinds and m["metadata"]["name"] == name]

    def _run(self, container, volumes, machine):
        scratch = machine / secrets.token_hex(4)
        mounts = {"/dev": Path("/dev"), "/proc": Path("/proc"), "/tmp": scratch}
        for mount in container["volumeMounts"]:
            (volume,) = (volume for volume in volumes if volume["name"] == mount["name"])
            folder = self._folder_of(volume, machine, scratch)
            mounts[mount["mountPath"]] = folder / mount.get("subPath", "")
        script = []
        for inside, outside in mounts.items():
            target = self._root / inside.lstrip("/")
            for each in (outside, target):
                each.mkdir(parents=True, exist_ok=True)
            script.append(shlex.join(["mount", "--rbind", str(outside), str(target)]))
        command = [*container["command"], *container.get("args", ())]
        command = [word.replace("192.0.2.", self._network) for word in command]
        script.append(shlex.join(["exec", "chroot", str(self._root), *command]))
        with (machine / f"{container['name']}.log").open("a") as log:
            return subprocess.Popen(
                ["unshare", "--mount", "sh", "-ec", "\n".join(script)],
                env={"PATH": "/usr/local/bin:/usr/sbin:/usr/bin"},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _folder_of(self, volume, machine, scratch):
        if "hostPath" in volume:
            return machine / volume["hostPath"]["path"].lstrip("/")
        folder = scratch.with_name(f"{scratch.name}-{volume['name']}")
        folder.mkdir(parents=True)
        for source in volume.get("projected", {}).get("sources", [volume]):
            named = source.get("secret") or source.get("configMap") or {}
            name = named.get("name") or named.get("secretName")
            for holder in self._objects(("Secret", "ConfigMap"), name):
                for file, text in holder["data"].items():
                    is_secret = holder["kind"] == "Secret"
                    (folder / file).write_text(b64decode(text).decode() if is_secret else text)
        return folder


@contextmanager
def running_engine(folder, sections=None):
    """By default `two` and `three` have the disks. `one`, the master, and `two` have the mount."""
    engine = Engine(folder, sections)
    try:
        engine.start("storage-index")
        for machine in engine.config.services.storage.folders:
            engine.start(f"storage-disks-{machine.hostname}", machine.hostname)
        for machine in ("one", "two"):
            engine.start("storage-mount", machine)
        engine.mount_on("one")
        yield engine
    finally:
        engine.close()
