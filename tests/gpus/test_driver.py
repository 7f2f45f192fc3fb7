"""Installing a driver, with the real sshd, apt and dpkg. The kernel and the packages stand in."""

import hashlib
from contextlib import ExitStack
from dataclasses import dataclass, replace

import pytest

from pai_management.config.model import DriverSettings
from pai_management.gpus import ensure_driver, read_gpu_facts
from pai_management.gpus.bus import PciCard
from pai_management.gpus.driver import NOUVEAU_FILE
from pai_management.gpus.packages import choose_with_apt, choose_with_dnf
from pai_management.gpus.survey import parse_gpu_facts
from pai_management.remote import connect_all
from tests.support.bundles import Recorder, problems_of
from tests.support.file_server import serving
from tests.support.sshd import running_sshd
from tests.support.stand_in_gpus import FOLDER, PROGRAMS, UUIDS, build_deb, cards_file

KERNEL = "6.1.0-28-amd64"
MODULE = f"/usr/lib/modules/{KERNEL}/nvidia.ko"
NOT_LOADED = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."
COMPLAINT = f"/run/cards{FOLDER}/complaint"
SMI = f'#!/bin/sh\nSTAND_IN_ROOT=/run/cards exec {PROGRAMS}/nvidia-smi "$@"\n'
ONE_LINE = "echo 'deb [trusted=yes] {url} stable main' >/etc/apt/sources.list"
DEB822 = (
    r"printf 'Types: deb\n# A remark\nURIs: {url}/\nSuites: stable\nComponents: main\n"
    r"Trusted: yes\n' >/etc/apt/sources.list.d/debian.sources"
)

# All in the server's own mount namespace. No program that touches the kernel is left within reach.
MACHINE = f"""
mkdir "$folder/layers/usr" "$folder/layers/usr-work"
mount -t overlay overlay /usr \
    -o "lowerdir=/usr,upperdir=$folder/layers/usr,workdir=$folder/layers/usr-work"
for empty in /etc/apt /var/lib/apt /var/lib/dpkg /var/cache /sys; do
    mount -t tmpfs -o mode=755 tmpfs $empty
done
mkdir -p /etc/apt/sources.list.d /etc/apt/apt.conf.d /var/lib/dpkg/updates /var/lib/dpkg/info \
    /var/cache/apt/archives/partial /var/log/apt /sys/module /sys/bus/pci/devices/card \
    /sys/firmware/efi/efivars /run/cards/dev /run/cards{FOLDER}
touch /var/lib/dpkg/status
printf 'PCI_CLASS=30200\\nPCI_ID=10DE:1EB8\\n' >/sys/bus/pci/devices/card/uevent
ln -s /dev/zero /run/cards/dev/nvidia0
printf %s '{cards_file("fine")}' >/run/cards{FOLDER}/cards
echo 535.261.03 >/run/cards{FOLDER}/version
echo "{NOT_LOADED}" >{COMPLAINT}
stand_in() {{
    rm -f "/usr/sbin/$1" "/usr/bin/$1"
    printf '#!/bin/sh\\n%s\\n' "$2" >"/usr/bin/$1"
    chmod 755 "/usr/bin/$1"
}}
stand_in uname 'echo {KERNEL}'
stand_in systemd-detect-virt false
stand_in dmesg true
stand_in update-initramfs 'touch /run/initramfs-rebuilt'
stand_in modinfo 'test -e {MODULE}'
stand_in modprobe '
    test -e {MODULE} || exit 1
    if [ -e /sys/firmware/efi/efivars/SecureBoot-0 ]; then
        echo "modprobe: ERROR: could not insert nvidia: Key was rejected by service" >&2; exit 1
    fi
    : >{COMPLAINT}'
"""
INSTALLED = f"""
mkdir -p $(dirname {MODULE}); touch {MODULE}
printf %s '{SMI}' >/usr/bin/nvidia-smi; chmod 755 /usr/bin/nvidia-smi
"""


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    """Like Debian's, it keeps the driver outside `main`."""
    root = tmp_path_factory.mktemp("debian")
    libraries = ("libcuda1", "libnvidia-ptxjitcompiler1", "libnvcuvid1", "libnvidia-encode1")
    components = {
        "main": {f"linux-headers-{KERNEL}": {}, "linux-headers-amd64": {}, "linux-image-amd64": {}},
        "contrib": {},
        "non-free-firmware": {},
        "non-free": dict.fromkeys(libraries)
        | {"nvidia-kernel-dkms": {MODULE[1:]: ""}, "nvidia-smi": {"usr/bin/nvidia-smi": SMI}},
    }
    release = "Origin: Debian\nSuite: stable\nDate: Mon, 01 Jan 2024 00:00:00 UTC\n"
    release += f"Architectures: all\nComponents: {' '.join(components)}\nSHA256:\n"
    for component, packages in components.items():
        text = "".join(build_deb(root, n, "535.261.03-1", files) for n, files in packages.items())
        index = root / f"dists/stable/{component}/binary-all/Packages"
        index.parent.mkdir(parents=True)
        index.write_text(text)
        digest = hashlib.sha256(text.encode()).hexdigest()
        release += f" {digest} {len(text)} {component}/binary-all/Packages\n"
    (root / "dists/stable/Release").write_text(release)
    with serving(root) as server:
        yield server


@dataclass
class Machine:
    connection: object
    progress: Recorder

    def ensure(self, **settings):
        facts = read_gpu_facts(self.connection)
        return ensure_driver(self.connection, facts, DriverSettings(**settings), self.progress)

    def refusal(self, **settings):
        [problem] = problems_of(self.ensure, **settings)
        assert problem.where
        return problem

    def run(self, script):
        return self.connection.run(script).stdout

    @property
    def packages(self):
        return set(self.run("dpkg-query -W -f '${Package} '").split())


@pytest.fixture
def machine(mirror):
    def start(setup="", sources=ONE_LINE):
        setup = f"{MACHINE}\n{sources.format(url=mirror.url)}\n{setup}"
        sshd = stack.enter_context(running_sshd(setup=setup))
        fleet = stack.enter_context(connect_all([sshd.login("root")]))
        mirror.requests.clear()
        return Machine(fleet[sshd.login("root")], Recorder())

    with ExitStack() as stack:
        yield start


@pytest.mark.parametrize("sources", [ONE_LINE, DEB822], ids=["one-line", "deb822"])
def test_a_bare_machine_gets_its_distributions_driver_once(machine, mirror, sources):
    bare = machine(sources=sources)
    bare.run("apt-get update -q; apt-get install -qy linux-image-amd64")
    assert [card.uuid for card in bare.ensure().report.cards] == [UUIDS[0]]
    wanted = {"nvidia-kernel-dkms", "libcuda1", f"linux-headers-{KERNEL}", "linux-headers-amd64"}
    assert wanted <= bare.packages
    assert '".*nvidia"' in bare.run("apt-config dump Unattended-Upgrade::Package-Blacklist")
    assert "blacklist nouveau" in bare.run(f"cat {NOUVEAU_FILE} /run/initramfs-rebuilt")

    mirror.requests.clear()
    bare.ensure()
    assert (len(bare.progress.steps), mirror.requests) == (1, [])


def test_a_working_driver_is_left_alone_whatever_version_is_asked_for(machine, mirror):
    working = machine(f"{INSTALLED}: >{COMPLAINT}")
    assert working.ensure(branch=580).report.driver_version == "535.261.03"
    assert (working.progress.steps, working.progress.warnings, mirror.requests) == ([], [], [])
    assert working.run(f"ls /etc/apt/apt.conf.d; cat {NOUVEAU_FILE} || true") == ""


def test_unattended_upgrades_of_a_working_driver_draw_a_warning_whose_fix_works(machine):
    exposed = machine("stand_in unattended-upgrade true")
    exposed.ensure()
    exposed.run("""
        rm /etc/apt/apt.conf.d/*
        echo 'APT::Periodic::Unattended-Upgrade "1";' >/etc/apt/apt.conf.d/20auto-upgrades""")
    exposed.ensure()
    [warning] = exposed.progress.warnings
    path, _, line = warning.fix.removeprefix("Put this into ").partition(" there: ")
    exposed.connection.put(path, line.encode(), 0o644)
    exposed.ensure()
    assert len(exposed.progress.warnings) == 1


def test_nouveau_means_a_reboot_and_is_banned_for_it(machine):
    desktop = machine("mkdir /sys/module/nouveau")
    assert "needs a reboot" in desktop.refusal().cause
    assert "nvidia-kernel-dkms" in desktop.packages
    assert "blacklist nouveau" in desktop.run(f"cat {NOUVEAU_FILE} /run/initramfs-rebuilt")
    assert desktop.run(f"cat {COMPLAINT}").strip() == NOT_LOADED


@pytest.mark.parametrize(
    ("setup", "settings", "cause", "fix"),
    [
        (
            INSTALLED + r"printf '\6\0\0\0\1' >/sys/firmware/efi/efivars/SecureBoot-0",
            {},
            "Secure Boot refuses",
            "mokutil --import /var/lib/dkms/mok.pub",
        ),
        (
            f"{INSTALLED}echo 'Failed to initialize NVML: Driver/library version mismatch' "
            f">{COMPLAINT}",
            {},
            "needs a reboot",
            "Reboot it",
        ),
        (f"{INSTALLED}rm {MODULE}", {}, "came from NVIDIA's installer", "nvidia-uninstall"),
        ("", {"installs": False}, "says not to install", "by hand"),
        ("rm /etc/apt/sources.list", {}, "No package mirror", "non-free"),
        ("", {"branch": 580}, "is 580, and for these cards the mirror has 535", "remove the key"),
        ("stand_in uname 'echo 6.1.0-9-amd64'", {}, "headers of the kernel 6.1.0-9", "reboot"),
    ],
    ids=["secure boot", "upgraded", "runfile", "forbidden", "no mirror", "version", "old kernel"],
)
def test_what_paictl_cannot_mend_is_explained(machine, setup, settings, cause, fix):
    stuck = machine(setup)
    problem = stuck.refusal(**settings)
    assert cause in problem.cause
    assert fix in problem.fix
    assert not stuck.packages


def ubuntu_driver(name, *devices):
    aliases = ", ".join(f"pci:v000010DEd0000{device}sv*sd*bc03sc*i*" for device in devices)
    listed = f"Modaliases: nvidia({aliases})\n" if devices else ""
    return f"Package: nvidia-driver-{name}\nVersion: {name[:3]}.1-0ubuntu1\n{listed}\n"


UBUNTU = (
    "Flavour: generic-hwe-24.04\n"
    + "".join(
        f"Offered: {prefix}-{kernel}\n"
        for prefix in ("linux-headers", "linux-modules-nvidia-590-server-open")
        for kernel in ("6.8.0-45-generic", "generic-hwe-24.04", "6.8.0-1-aws")
    )
    + ubuntu_driver("595-server")
    + ubuntu_driver("595-open", "1EB8")
    + ubuntu_driver("590-server-open", "1EB8")
    + ubuntu_driver("590-server", "1EB8")
    + ubuntu_driver("580-server", "1DB4", "1EB8")
)
T4, V100 = PciCard("nvidia", 0x1EB8), PciCard("nvidia", 0x1DB4)
HEADERS = "linux-headers-6.8.0-45-generic linux-headers-generic-hwe-24.04"


def facts_with(*cards, traits=()):
    blank = parse_gpu_facts("")
    return replace(blank, kernel="6.8.0-45-generic", bus=cards, traits=frozenset(traits))


@pytest.mark.parametrize(
    ("facts", "branch", "packages"),
    [
        (
            facts_with(T4),
            None,
            f"{HEADERS} nvidia-headless-590-server-open nvidia-utils-590-server",
        ),
        (facts_with(T4), 580, f"{HEADERS} nvidia-headless-580-server nvidia-utils-580-server"),
        (
            facts_with(T4, V100),
            None,
            f"{HEADERS} nvidia-headless-580-server nvidia-utils-580-server",
        ),
        (
            facts_with(T4, traits=["secure-boot"]),
            None,
            "linux-modules-nvidia-590-server-open-6.8.0-45-generic "
            "linux-modules-nvidia-590-server-open-generic-hwe-24.04 "
            "nvidia-headless-no-dkms-590-server-open nvidia-utils-590-server",
        ),
    ],
)
def test_ubuntu_gets_the_newest_server_driver_that_knows_every_card(facts, branch, packages):
    assert choose_with_apt(UBUNTU, facts, branch).packages == tuple(packages.split())


def test_a_card_that_no_driver_knows_is_named():
    [problem] = problems_of(choose_with_apt, UBUNTU, facts_with(PciCard("nvidia", 0x2B85)), None)
    assert "10de:2b85" in problem.cause


def test_dnf_gets_the_open_module_only_for_cards_that_take_it():
    assert choose_with_dnf(facts_with(T4), None).packages[1] == "@nvidia-driver:open-dkms"
    assert choose_with_dnf(facts_with(V100), 580).packages[1] == "@nvidia-driver:580-dkms"
