"""A Debian suite's signed InRelease file, which vouches for its package lists."""

import re
import shutil
import subprocess
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.download import Server
from pai_management.bundle.mirrors import Mirror
from pai_management.bundle.workshop import Workshop

_DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def read_release(server: Server, suite: str, list_name: str, workshop: Workshop) -> tuple[str, int]:
    """The SHA-256 and the size of one of the suite's package lists."""
    mirror = server.mirror
    signed = server.read(f"dists/{suite}/InRelease")
    keyrings = [path for path in {_DEBIAN_KEYRING, mirror.keyring} if path and path.is_file()]
    if keyrings and shutil.which("gpgv"):
        with workshop.store.scratch() as scratch:
            text = _verified_text(signed, keyrings, scratch, mirror, suite)
    else:
        text = signed.decode(errors="replace")
        if not mirror.url.startswith("https://"):
            cause = f"Nothing vouches for {suite}: there is no TLS, and no key for its signature."
            fix = "Install gpgv and debian-archive-keyring, or use an https mirror."
            workshop.progress.warn(Problem(cause, fix, str(mirror)))
    listed = re.search(rf"(?m)^ ([0-9a-f]{{64}}) +(\d+) {re.escape(list_name)}$", text)
    if not listed or not re.search(rf"(?m)^Codename: {suite}$", text):
        cause = f"What it serves as {suite} is not Debian's {suite} with {list_name}."
        raise PaiError(Problem(cause, f"Name a full mirror in {mirror.setting}.", str(mirror)))
    return listed[1], int(listed[2])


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
