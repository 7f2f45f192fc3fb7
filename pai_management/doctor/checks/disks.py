"""The disks under Kubernetes and under the services' data."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from pai_management.cluster.facts import Facts
from pai_management.config import Machine
from pai_management.doctor.findings import Finding, Part, listed
from pai_management.doctor.reading.observations import (
    KUBELET_FOLDERS,
    Observations,
    data_folders,
    system_folders,
)
from pai_management.doctor.reading.vitals import FileSystem, Vitals, unescape

_GIB = 1 << 20  # In KiB.
_ABSENT = "No such file or directory"


def check_disks(seen: Observations) -> Iterator[Finding]:
    running = seen.objects.running if seen.objects else ()
    for machine, facts, vitals in seen.members():
        name, system = machine.node_name, system_folders(seen.config, machine)
        data = data_folders(seen.config, seen.catalog, machine)
        wanted = [*system, *(folder for folder, service in data.items() if service in running)]
        for finding, folders in (
            *_unmounted(name, facts, vitals, [*system, *data]),
            *_unreadable(machine, vitals, wanted),
            *_unwritable(name, facts, vitals),
        ):
            broken = Part.DATA.of(name)
            if not set(folders).isdisjoint(system):
                broken |= Part.SYSTEM.of(name) | Part.PODS.of(name)
            yield finding if finding.is_warning else replace(finding, breaks=broken)


def _unmounted(
    name: str, facts: Facts, vitals: Vitals, folders: list[str]
) -> Iterator[tuple[Finding, list[str]]]:
    for fields in (line.split() for line in facts.fstab.splitlines()):
        if len(fields) < 4 or fields[0].startswith("#") or "noauto" in fields[3].split(","):
            continue
        mount = PurePosixPath(unescape(fields[1]))
        below = [folder for folder in folders if PurePosixPath(folder).is_relative_to(mount)]
        # A mount point may be a link, which the kernel's list does not show.
        lies_on = {disk.mount for f in below if isinstance(disk := vitals.disks[f], FileSystem)}
        is_elsewhere = any(not mount.is_relative_to(other) for other in lies_on)
        if below and str(mount) not in vitals.mounts and not is_elsewhere:
            cause = f"The disk that /etc/fstab puts at {mount} is not mounted."
            fix = f"Run `sudo mount {shlex.quote(str(mount))}`. If that fails, the disk is dead."
            yield Finding("disk-unmounted", name, cause, fix, " ".join(fields[:3])), below


def _unreadable(
    machine: Machine, vitals: Vitals, wanted: list[str]
) -> Iterator[tuple[Finding, list[str]]]:
    name, needs = machine.node_name, Part.DATA.of(machine.node_name)
    errors = {folder: said for folder, said in vitals.disks.items() if isinstance(said, str)}
    replacing = (
        "`paictl cluster restore FILE --only-data -p DIR`"
        if machine.is_platform_master
        else f"`paictl machine replace-disk {name} -p DIR`"
    )
    if failing := {folder: said for folder, said in errors.items() if said != _ABSENT}:
        cause = f"The disk under {listed(failing)} fails: {next(iter(failing.values()))}."
        fix = f"Read `sudo dmesg`. If it is dead, mount a new one and run {replacing}."
        yield Finding("disk-failing", name, cause, fix, needs=needs), list(failing)
    if gone := [folder for folder in wanted if errors.get(folder) == _ABSENT]:
        cause = f"{listed(gone)} {'is' if len(gone) == 1 else 'are'} gone."
        fix = f"Mount the disk that held it, or move it back. If it is lost, run {replacing}."
        yield Finding("folder-missing", name, cause, fix, needs=needs), gone


def _unwritable(name: str, facts: Facts, vitals: Vitals) -> Iterator[tuple[Finding, list[str]]]:
    disks = {folder: disk for folder, disk in vitals.disks.items() if isinstance(disk, FileSystem)}
    for disk in {each.mount: each for each in disks.values()}.values():
        folders = [folder for folder, each in disks.items() if each.mount == disk.mount]
        evicts = not facts.is_container and not set(folders).isdisjoint(KUBELET_FOLDERS)
        if finding := _judge(name, disk, "ro" in vitals.mounts.get(disk.mount, ()), evicts):
            yield replace(finding, detail=f"It holds {listed(folders, 8)}."), folders


def _judge(name: str, disk: FileSystem, is_read_only: bool, evicts: bool) -> Finding | None:
    mount, subject = shlex.quote(disk.mount), f"The disk at {disk.mount}"
    if is_read_only:
        fix = f"If `sudo dmesg` shows no error of the disk, run `sudo mount -o remount,rw {mount}`."
        return Finding("disk-read-only", name, f"{subject} is mounted read-only.", fix)

    free = disk.free_kib / max(disk.used_kib + disk.free_kib, 1)
    how_full = f"{subject} is {1 - free:.0%} full, with {disk.free_kib >> 10:,} MiB free."
    make_room = f"Make room. `sudo du -xah -d 3 {mount} | sort -h | tail` shows what fills it."
    # Kubelet goes by the percentage alone. Elsewhere, a twentieth of a large disk is plenty.
    if free < 0.05 and (evicts or disk.free_kib < _GIB):
        return Finding("disk-full", name, how_full, make_room)
    inodes = disk.used_inodes + disk.free_inodes
    if disk.free_inodes < 0.05 * inodes and (evicts or disk.free_inodes < 10_000):
        cause = f"{subject} has room for only {disk.free_inodes:,} more files."
        fix = f"Delete files. `sudo du -x --inodes -d 3 {mount} | sort -n | tail` shows where."
        return Finding("inodes-used-up", name, cause, fix)
    if free < 0.1 and (evicts or disk.free_kib < 4 * _GIB):
        return Finding("disk-filling", name, how_full, make_room, is_warning=True)
    return None
