"""NVIDIA's driver: left alone if it works, and otherwise installed, loaded or explained."""

import shlex
from dataclasses import replace

from pai_formats.problems import PaiError, Problem
from pai_management.config.model import DriverSettings
from pai_management.gpus.packages import Choice, choose_with_apt, choose_with_dnf
from pai_management.gpus.shell import script
from pai_management.gpus.survey import GpuFacts, read_gpu_facts
from pai_management.progress import Progress
from pai_management.remote import Connection

NOUVEAU_FILE = "/etc/modprobe.d/paictl-nouveau.conf"
UPGRADES_FILE = "/etc/apt/apt.conf.d/51paictl-nvidia"

_INSTALL_SECONDS = 3600
_DKMS_KEY, _UBUNTU_KEY = "/var/lib/dkms/mok.pub", "/var/lib/shim-signed/mok/MOK.der"
_REBOOT = "Reboot it when that suits you. Its cards then join by themselves."


def ensure_driver(
    connection: Connection, facts: GpuFacts, settings: DriverSettings, progress: Progress
) -> GpuFacts:
    """Returns the facts of a machine whose driver works, or raises what the admin must do."""
    try:
        return _ensure(connection, facts, settings, progress)
    except PaiError as error:
        placed = (replace(p, where=p.where or connection.name) for p in error.problems)
        raise PaiError(*placed) from None


def why_driver_fails(facts: GpuFacts, settings: DriverSettings) -> Problem:
    """For a machine that shows no card. Unlike `ensure_driver`, it tries nothing."""
    if problem := _reason_not_to_act(facts, settings):
        return problem
    if "module" in facts.traits or "container" in facts.traits:
        return _why_no_cards(replace(facts, traits=facts.traits | {"module"}), "")
    cause = f"It has no NVIDIA driver for its kernel, {facts.kernel}."
    fix = "Run `paictl service start -p DIR -n drivers`, which installs one."
    return Problem(cause, fix, detail=facts.report.complaint)


def _ensure(
    connection: Connection, facts: GpuFacts, settings: DriverSettings, progress: Progress
) -> GpuFacts:
    if facts.report.cards:
        if {"unattended-upgrades", "packaged"} <= facts.traits:
            cause = "Unattended upgrades may replace its driver, which stops CUDA until a reboot."
            fix = f"Put this into {UPGRADES_FILE} there: {_held_back(is_prebuilt=False)}"
            progress.warn(Problem(cause, fix, connection.name))
        return facts
    if problem := _reason_not_to_act(facts, settings):
        raise PaiError(problem)
    if "module" not in facts.traits:
        with progress.step(f"{connection.name}: install NVIDIA's driver"):
            _install(connection, facts, settings.branch, progress)
    if "nouveau" in facts.traits or "module" not in facts.traits:
        _ban_nouveau(connection)

    # nouveau may be drawing the console, so it is never unloaded.
    load = "modprobe nvidia || { dmesg | grep -i -e nvrm -e nvidia | tail -n 5 >&2; exit 1; }"
    said = "" if "nouveau" in facts.traits else connection.run(load, check=False).stderr
    facts = read_gpu_facts(connection)
    if not facts.report.cards:
        raise PaiError(_why_no_cards(facts, said))
    return facts


def _reason_not_to_act(facts: GpuFacts, settings: DriverSettings) -> Problem | None:
    complaint = facts.report.complaint
    if "version mismatch" in complaint:
        cause = "It needs a reboot: its driver was upgraded, and the kernel still runs the old one."
        return Problem(cause, _REBOOT, detail=complaint)
    if not settings.installs:
        cause = "It has no working NVIDIA driver, and the configuration says not to install one."
        fix = "Install one by hand, or remove `drivers.install: false` or its `no-drivers`."
        return Problem(cause, fix, detail=complaint)
    if "nvidia-smi" in facts.traits and not facts.traits & {"packaged", "module"}:
        cause = f"Its driver came from NVIDIA's installer, and has no module for {facts.kernel}."
        fix = "Run that installer again. Or run `nvidia-uninstall`, and then this again."
        return Problem(cause, fix, detail=complaint)
    return None


def _install(
    connection: Connection, facts: GpuFacts, branch: int | None, progress: Progress
) -> None:
    fix = "Check the machine's package mirror and free space, and run this again."
    if {"debian", "ubuntu"} & set(facts.family):
        choice = _choose_from_mirror(connection, facts, branch)
        connection.put(UPGRADES_FILE, f"{_held_back(choice.is_prebuilt)}\n".encode(), 0o644)
        if choice.is_prebuilt:
            progress.note(f"{connection.name}: its kernel is now upgraded only by hand.")
        install = script("apt.sh", "install", *choice.packages)
    elif {"rhel", "fedora"} & set(facts.family):
        choice = choose_with_dnf(facts, branch)
        install = f"dnf install -y {shlex.join(choice.packages)} >&2 </dev/null"
        fix = "Add NVIDIA's CUDA repository and EPEL to the machine's dnf, and run this again."
    else:
        cause = "paictl installs drivers on Debian, Ubuntu and the RHEL family only."
        raise PaiError(Problem(cause, "Install NVIDIA's driver by hand, and run this again."))
    done = connection.run(
        install, timeout=_INSTALL_SECONDS, check=False, doing="installing NVIDIA's driver"
    )
    if done.exit_code:
        cause = f"Could not install {', '.join(choice.packages)}."
        raise PaiError(Problem(cause, fix, detail="\n".join(done.stderr.splitlines()[-20:])))


def _choose_from_mirror(connection: Connection, facts: GpuFacts, branch: int | None) -> Choice:
    asked = connection.run(script("apt.sh", "offers"), timeout=900, doing="reading package lists")
    try:
        return choose_with_apt(asked.stdout, facts, branch)
    except PaiError as error:
        raise PaiError(replace(error.problems[0], detail=asked.stderr.strip())) from None


def _held_back(is_prebuilt: bool) -> str:
    """A prebuilt module and its kernel must be upgraded together."""
    patterns = (".*nvidia", "libcuda", "libnvcuvid", *["linux-"] * is_prebuilt)
    listed = " ".join(f'"{pattern}";' for pattern in patterns)
    return f"Unattended-Upgrade::Package-Blacklist {{ {listed} }};"


def _ban_nouveau(connection: Connection) -> None:
    connection.put(NOUVEAU_FILE, b"blacklist nouveau\noptions nouveau modeset=0\n", 0o644)
    rebuild = """
        if command -v update-initramfs >/dev/null; then update-initramfs -u
        elif command -v dracut >/dev/null; then dracut --force; fi
    """
    connection.run(rebuild, timeout=900, doing="keeping nouveau out of the initramfs")


def _why_no_cards(facts: GpuFacts, modprobe_said: str) -> Problem:
    detail = f"{modprobe_said.strip()}\n{facts.report.complaint}".strip()
    key = _UBUNTU_KEY if "ubuntu" in facts.family else _DKMS_KEY
    enrol = (
        f"run `mokutil --import {key}`, reboot, and choose Enroll MOK at its console. "
        "Or turn Secure Boot off in its firmware."
    )
    if "module" not in facts.traits:
        cause = f"NVIDIA's module could not be built for the kernel {facts.kernel}."
        fix = "Read /var/lib/dkms/nvidia*/*/build/make.log there. A newer driver may be needed."
    elif "nouveau" in facts.traits:
        cause = "It needs a reboot: NVIDIA's driver is installed, and nouveau still has the cards."
        fix = _REBOOT
        if "secure-boot" in facts.traits:
            fix += f" Secure Boot is on, so unless Ubuntu has signed the module, first {enrol}"
    elif "secure-boot" in facts.traits and "Key was rejected" in modprobe_said:
        cause, fix = "Secure Boot refuses NVIDIA's module.", f"On the machine, {enrol}"
    elif "nvidia-smi" not in facts.traits:
        cause = "It has NVIDIA's module, but no `nvidia-smi`."
        fix = "Install the same version's nvidia-smi (Debian) or nvidia-utils (Ubuntu)."
    else:
        cause = "NVIDIA's driver is installed, but finds no card."
        fix = "Reboot it. If that does not help, `dmesg | grep NVRM` there says why."
    return Problem(cause, fix, detail=detail)
