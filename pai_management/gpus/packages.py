"""Which of a distribution's packages make a driver for a machine's cards and kernel."""

import re
from dataclasses import dataclass

from pai_formats.problems import PaiError, Problem
from pai_management.gpus.survey import GpuFacts

_FIRST_TURING = 0x1E00
# The module, and what CUDA programs and video decoders load. `nvidia-driver` would bring X too.
_DEBIAN_PACKAGES = (
    *("nvidia-kernel-dkms", "nvidia-smi", "libcuda1", "libnvidia-ptxjitcompiler1"),
    *("libnvcuvid1", "libnvidia-encode1"),
)
_BY_HAND = "Or install NVIDIA's driver by hand: paictl leaves a working one alone."


@dataclass(frozen=True)
class Choice:
    packages: tuple[str, ...]
    is_prebuilt: bool = False
    """Its module fits one kernel, where DKMS would build one for each."""


@dataclass(frozen=True)
class _Driver:
    package: str
    branch: int
    devices: frozenset[int]
    """Empty where the package does not say."""


def choose_with_apt(offers: str, facts: GpuFacts, branch: int | None) -> Choice:
    """`offers` is what `scripts/apt.sh offers` prints."""
    driver = _newest_fitting(_drivers(offers), facts, branch)
    offered = set(re.findall(r"(?m)^Offered: (\S+)", offers))
    flavours = re.findall(r"(?m)^Flavour: (\S+)", offers)

    def for_each_kernel(prefix: str) -> tuple[str, ...]:
        names = (f"{prefix}-{kernel}" for kernel in (facts.kernel, *flavours))
        return tuple(name for name in names if name in offered)

    if driver.package == "nvidia-kernel-dkms":
        packages: tuple[str, ...] = _DEBIAN_PACKAGES
    else:
        variant = driver.package.removeprefix("nvidia-driver-")
        tools, signed = f"nvidia-utils-{variant.removesuffix('-open')}", "linux-modules-nvidia"
        # Ubuntu signs these with a key that the firmware already trusts.
        if "secure-boot" in facts.traits and f"{signed}-{variant}-{facts.kernel}" in offered:
            modules = for_each_kernel(f"{signed}-{variant}")
            return Choice((*modules, f"nvidia-headless-no-dkms-{variant}", tools), is_prebuilt=True)
        packages = (f"nvidia-headless-{variant}", tools)

    if "headers" not in facts.traits and f"linux-headers-{facts.kernel}" not in offered:
        newer = " ".join(f"linux-image-{flavour}" for flavour in flavours) or "a current kernel"
        cause = (
            f"The driver needs the headers of the kernel {facts.kernel}, and no mirror has them."
        )
        raise PaiError(Problem(cause, f"Install {newer}, reboot, and run this again."))
    return Choice((*for_each_kernel("linux-headers"), *packages))


def choose_with_dnf(facts: GpuFacts, branch: int | None) -> Choice:
    """The RHEL family has no driver of its own. These are the names in NVIDIA's repository."""
    stream = f"{branch}-dkms" if branch else "latest-dkms"
    if _takes_open_module(facts):
        stream = f"{branch}-open" if branch else "open-dkms"
    return Choice((f"kernel-devel-{facts.kernel}", f"@nvidia-driver:{stream}"))


def _newest_fitting(drivers: list[_Driver], facts: GpuFacts, branch: int | None) -> _Driver:
    if not drivers:
        fix = f"Give it a mirror with Debian's `non-free` or Ubuntu's `restricted`. {_BY_HAND}"
        raise PaiError(Problem("No package mirror of this machine offers NVIDIA's driver.", fix))
    fitting = [driver for driver in drivers if _fits(driver, facts)]
    if not fitting:
        ids = ", ".join(f"10de:{device:04x}" for device in sorted(_devices(facts)))
        fix = f"Check that the system is recent enough for the cards. {_BY_HAND}"
        raise PaiError(Problem(f"None of the distribution's drivers supports {ids}.", fix))
    if not (wanted := [driver for driver in fitting if branch in (None, driver.branch)]):
        branches = ", ".join(map(str, sorted({driver.branch for driver in fitting})))
        cause = f"`drivers.version` is {branch}, and for these cards the mirror has {branches}."
        raise PaiError(Problem(cause, "Choose one of those, or remove the key."))
    return max(wanted, key=lambda d: ("-server" in d.package, d.branch, "-open" in d.package))


def _fits(driver: _Driver, facts: GpuFacts) -> bool:
    if driver.package == "nvidia-kernel-dkms":
        return True
    # One that lists no cards only leads to a newer package.
    is_usable = _takes_open_module(facts) or "-open" not in driver.package
    return is_usable and _devices(facts) <= driver.devices


def _takes_open_module(facts: GpuFacts) -> bool:
    return all(device >= _FIRST_TURING for device in _devices(facts))


def _devices(facts: GpuFacts) -> set[int]:
    return {card.device for card in facts.bus if card.vendor == "nvidia"}


def _drivers(offers: str) -> list[_Driver]:
    drivers = []
    for package, rest in re.findall(r"(?ms)^Package: (\S+)$(.*?)(?=^Package: |\Z)", offers):
        if version := re.search(r"(?m)^Version: (?:\d+:)?(\d+)", rest):
            devices = frozenset(int(d, 16) for d in re.findall(r"v000010DEd0000(\w{4})", rest))
            drivers.append(_Driver(package, int(version[1]), devices))
    return drivers
