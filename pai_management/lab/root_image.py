"""A machine's root file system: built from the host's Debian mirror once, then cached."""

import hashlib
import platform
import shutil
from collections.abc import Sequence
from pathlib import Path

from pai_management.lab.model import CACHE, DEBIAN_SUITES, HOME, USER
from pai_management.lab.programs import attempt, run
from pai_management.progress import Progress

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_PUBLIC_MIRROR = "http://deb.debian.org/debian"
_DEBIAN_RELEASES = {"bullseye", "bookworm", "trixie", "forky", "sid"}
_PACKAGES = (
    *("systemd", "systemd-sysv", "dbus", "openssh-server", "sudo"),
    *("iproute2", "iptables", "procps"),
)
# These would reach for what belongs to the host, or fail for lack of it.
_MASKED_UNITS = """
    systemd-binfmt.service proc-sys-fs-binfmt_misc.automount proc-sys-fs-binfmt_misc.mount
    systemd-udevd.service systemd-udevd-control.socket systemd-udevd-kernel.socket
    systemd-udev-trigger.service systemd-modules-load.service systemd-pstore.service
    getty@.service getty-static.service console-getty.service container-getty@.service
    serial-getty@.service systemd-journald-audit.socket sys-kernel-debug.mount
    sys-kernel-config.mount sys-kernel-tracing.mount dev-hugepages.mount
"""
# Runs inside the new root. Of all that the packages enabled, only sshd stays enabled.
_FINISH = f"""
set -eu
rm -rf /etc/systemd/system/* /etc/rc?.d/S*
systemctl enable ssh.service
systemctl mask {" ".join(_MASKED_UNITS.split())}
useradd --create-home --uid 1000 --shell /bin/bash --groups sudo {USER}
rm -f /etc/ssh/ssh_host_* /var/lib/dbus/machine-id /etc/apt/apt.conf.d/99mmdebstrap
echo 'HostKey /etc/ssh/ssh_host_ed25519_key' >/etc/ssh/sshd_config.d/lab.conf
for file in /etc/machine-id /etc/resolv.conf /etc/apt/sources.list; do : >$file; done
"""


def obtain_root_image(os_name: str, packages: Sequence[str], progress: Progress) -> Path:
    """A tar archive with the owners that a real machine would have."""
    image = image_path(os_name, packages)
    if not image.exists():
        with progress.step(f"Build the {os_name} root file system (only this once)"):
            _build(DEBIAN_SUITES[os_name], packages, image)
    return image


def image_path(os_name: str, packages: Sequence[str]) -> Path:
    recipe = repr((platform.machine(), sorted({*_PACKAGES, *packages}), _FINISH))
    return CACHE / f"{os_name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}.tar"


def debian_mirror(apt_sources: str) -> str:
    """The first of apt's `URI RELEASE COMPONENT` lines that is Debian's, else the public one."""
    for line in apt_sources.splitlines():
        match line.split():
            case [uri, release, "main"] if release in _DEBIAN_RELEASES and _is_named_debian(uri):
                return uri
    return _PUBLIC_MIRROR


def _is_named_debian(uri: str) -> bool:
    """Other makers' repositories use Debian's release names too."""
    return "debian" in uri.rstrip("/").rpartition("/")[2]


def _build(suite: str, packages: Sequence[str], image: Path) -> None:
    # In the lab's home, so that `lab down` clears up after a crash.
    scratch = HOME / "build"
    scratch.mkdir(exist_ok=True)
    options = scratch / "apt.conf"
    options.touch(mode=0o600)  # A proxy's address may hold a password.
    options.write_text(_host_download_options())
    listing = ("--no-release-info", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)")
    mirror = debian_mirror(attempt("apt-get", "indextargets", *listing).stdout)
    run(
        # However this process ends, the build's processes and mounts end with it.
        *("setpriv", "--pdeathsig", "KILL", "unshare", "--pid", "--kill-child", "--mount-proc"),
        *("mmdebstrap", "--mode=root", "--variant=minbase", f"--aptopt={options}"),
        f"--include={','.join((*_PACKAGES, *packages))}",
        '--customize-hook=chroot "$1" sh -c "$FINISH"',
        *(suite, scratch / "root.tar", "-"),
        stdin=f"deb [signed-by={KEYRING}] {mirror} {suite} main\n",
        variables={"TMPDIR": str(scratch), "FINISH": _FINISH},
        doing="build the machines' root file system",
        fix="Check the names given to --package, and that this host reaches its Debian mirror.",
    )
    # The cache may be on another file system, where a move is not atomic.
    staged = image.with_suffix(".partial")
    shutil.move(scratch / "root.tar", staged)
    staged.replace(image)
    shutil.rmtree(scratch)


def _host_download_options() -> str:
    """The host's proxy and the like, which mmdebstrap would not look at."""
    wanted = ("acquire::http", "acquire::check-", "acquire::retries")
    lines = attempt("apt-config", "dump", "--no-empty").stdout.splitlines(keepends=True)
    return "".join(line for line in lines if line.lower().startswith(wanted))
