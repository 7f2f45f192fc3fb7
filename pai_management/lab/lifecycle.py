"""What is done to the lab as root: up, down, and a machine's power switch."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.lab import cgroups, container, host, model, network
from pai_management.lab.access import is_forwarder
from pai_management.lab.model import Lab, LabMachine
from pai_management.lab.programs import end_processes
from pai_management.lab.quick_start import measure_host, quick_start_text
from pai_management.lab.root_image import obtain_root_image
from pai_management.local_files import write_atomically
from pai_management.progress import Progress

_LXC_LOCKS = Path(f"/run/lxc/lock{model.HOME}")


def up(progress: Progress, systems: Sequence[str], packages: Sequence[str], owner: int) -> None:
    with _only_one_command(progress):
        if lab := model.current_lab():
            for machine in lab.machines:
                _start(machine, progress)
            return
        host.install_missing_programs(progress)
        _remove_everything()  # What a crash, or a restart of the host, has left.
        try:
            _create(systems, packages, owner, progress)
        except BaseException:
            _remove_everything()
            raise


def down(progress: Progress) -> None:
    with _only_one_command(progress), progress.step("Remove the lab"):
        _remove_everything()


def start_machine(progress: Progress, name: str) -> None:
    with _only_one_command(progress):
        _start(model.require_lab().machine(name), progress)


def stop_machine(progress: Progress, name: str) -> None:
    with _only_one_command(progress):
        machine = model.require_lab().machine(name)
        with progress.step(f"Stop {machine.name}"):
            container.stop(machine)


def _create(
    systems: Sequence[str], packages: Sequence[str], owner: int, progress: Progress
) -> None:
    lab = model.plan_lab(network.choose_range(), systems, packages)
    model.MACHINES.mkdir(parents=True)
    model.LOGIN.mkdir(mode=0o700)
    host.reserve_ids()
    images = {name: obtain_root_image(name, packages, progress) for name in dict.fromkeys(systems)}
    names = ", ".join(machine.name for machine in lab.machines)
    password = secrets.token_urlsafe(15)

    with progress.step(f"Make {names}"), ThreadPoolExecutor(4) as pool:
        key = container.generate_key(model.SSH_KEY)
        host_keys = list(
            pool.map(lambda each: container.create(lab, each, images[each.os], key), lab.machines)
        )
    with progress.step(f"Boot {names}"):
        network.create_network(lab)
        for machine in lab.machines:
            container.start(machine)
        for machine in lab.machines:
            container.wait_until_ready(machine)
            container.set_password(machine, password)
    _hand_over(lab, host_keys, password, owner)


def _hand_over(lab: Lab, host_keys: Sequence[str], password: str, owner: int) -> None:
    pairs = zip(lab.machines, host_keys, strict=True)
    write_atomically(model.KNOWN_HOSTS, "".join(f"{each.address} {key}\n" for each, key in pairs))
    write_atomically(model.QUICK_START, quick_start_text(lab, password, measure_host()))
    for path in (*model.LOGIN.iterdir(), model.LOGIN):
        os.chown(path, owner, -1)
    model.record_lab(lab)


def _start(machine: LabMachine, progress: Progress) -> None:
    if container.is_running(machine):
        return
    with progress.step(f"Boot {machine.name}"):
        container.stop(machine)  # Clears up after a crash.
        container.start(machine)
        container.wait_until_ready(machine)


def _remove_everything() -> None:
    """Relies on no record of the lab, since a crash may have come at any point."""
    model.RECORD.unlink(missing_ok=True)
    end_processes(is_forwarder)
    largest = model.plan_lab(model.RANGES[0], [model.DEFAULT_OS] * model.MAX_MACHINES, ())
    for machine in largest.machines:
        container.stop(machine)
    cgroups.remove_pivot_cgroups()
    network.remove_network()
    host.release_ids()
    _refuse_mounts_below(model.HOME)
    for folder in (model.HOME, _LXC_LOCKS):
        if folder.exists():
            shutil.rmtree(folder)


def _refuse_mounts_below(folder: Path) -> None:
    for mount in Path("/proc/self/mounts").read_text(errors="replace").splitlines():
        point = mount.split()[1]
        if Path(point).is_relative_to(folder.resolve()):
            cause = "Something is mounted here, so the lab's files were not deleted."
            raise PaiError(Problem(cause, "Unmount it, then run `paictl lab down`.", where=point))


@contextmanager
def _only_one_command(progress: Progress) -> Iterator[None]:
    # The machines' root must get through every folder made here, whatever the caller's umask.
    umask = os.umask(0o022)
    model.CACHE.mkdir(parents=True, exist_ok=True)
    with (model.CACHE / "lock").open("w") as lock:
        try:
            os.lockf(lock.fileno(), os.F_TLOCK, 0)
        except BlockingIOError:
            with progress.step("Wait for another `paictl lab` command"):
                os.lockf(lock.fileno(), os.F_LOCK, 0)
        try:
            yield
        finally:
            os.umask(umask)
