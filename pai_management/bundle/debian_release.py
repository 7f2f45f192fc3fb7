"""A Debian suite's package list, and the signed InRelease file that vouches for it."""

import re
import shutil
import subprocess
import time
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.download import NotOnMirrorError, Server
from pai_management.bundle.lock_file import Origin
from pai_management.bundle.mirrors import Mirror
from pai_management.bundle.workshop import Workshop

_DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def fetch_package_list(workshop: Workshop, origin: Origin, suite: str) -> Path:
    server = workshop.server_of(origin)
    mirror, folder = server.mirror, f"main/binary-{workshop.architecture}"
    release = _read_release(workshop, server, suite)
    listed = re.search(rf"(?m)^ ([0-9a-f]{{64}}) +(\d+) {folder}/Packages\.xz$", release)
    if not listed or not re.search(rf"(?m)^Codename: {suite}$", release):
        cause = f"What it serves as {suite} is not Debian's {suite} for {workshop.architecture}."
        raise PaiError(Problem(cause, f"Name a full mirror in {mirror.setting}.", str(mirror)))
    if _has_expired(release):
        cause = f"Its copy of {suite} has expired, so recent security updates may be missing."
        fix = "Check this host's clock, and that the mirror is still being updated."
        workshop.progress.warn(Problem(cause, fix, str(mirror)))

    sha256, size = listed[1], int(listed[2])
    prefix = f"dists/{suite}/{folder}"
    with workshop.progress.transfer(f"Debian's list for {suite}", size) as advance:
        try:
            # Under this name the list matches even while the mirror is being updated.
            return server.fetch(f"{prefix}/by-hash/SHA256/{sha256}", sha256, size, advance).path
        except NotOnMirrorError:
            return server.fetch(f"{prefix}/Packages.xz", sha256, size, advance).path


def _read_release(workshop: Workshop, server: Server, suite: str) -> str:
    mirror = server.mirror
    signed = server.read(f"dists/{suite}/InRelease")
    keyrings = [path for path in {_DEBIAN_KEYRING, mirror.keyring} if path and path.is_file()]
    if keyrings and shutil.which("gpgv"):
        with workshop.store.scratch() as scratch:
            return _verified_text(signed, keyrings, scratch, mirror, suite)
    if not mirror.url.startswith("https://"):
        cause = f"Nothing vouches for {suite}: there is no TLS, and no key for its signature."
        fix = "Install gpgv and debian-archive-keyring, or use an https mirror."
        workshop.progress.warn(Problem(cause, fix, str(mirror)))
    return signed.decode(errors="replace")


def _has_expired(release: str) -> bool:
    end = parsedate_tz("".join(re.findall(r"(?m)^Valid-Until: (.*)", release)))
    return end is not None and mktime_tz(end) < time.time()


def _verified_text(
    signed: bytes, keyrings: list[Path], scratch: Path, mirror: Mirror, suite: str
) -> str:
    """Only what the signature covers, since anything may stand before or after that."""
    covered = scratch / "Release"
    command = ["gpgv", f"--homedir={scratch}", "--status-fd=1", f"--output={covered}"]
    command += [f"--keyring={keyring}" for keyring in keyrings]
    result = subprocess.run(command, input=signed, capture_output=True, check=False)
    # Debian signs with several keys, and gpgv fails if it lacks any. One known key is enough.
    verdicts = set(re.findall(rb"(?m)^\[GNUPG:\] (\w+)", result.stdout))
    if b"GOODSIG" in verdicts and not verdicts & {b"BADSIG", b"ERROR"}:
        return covered.read_text(errors="replace")
    raise PaiError(
        Problem(
            f"The signature of {suite} is not good, or not by a key that this host trusts.",
            f"Update debian-archive-keyring, or name another mirror in {mirror.setting}.",
            str(mirror),
            result.stderr.decode(errors="replace"),
        )
    )
