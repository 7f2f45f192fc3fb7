"""One machine lets the others read its part of the bundle, for as long as a command runs.

busybox serves it without privileges, to the cluster's addresses alone, and for a random password
that only paictl passes on. That opens nothing else, and nothing once the command has ended.
"""

import secrets
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from posixpath import dirname
from shlex import quote

from pai_management.machine_paths import BLOBS, BUSYBOX, INSTALL_ROOT, RELAY_PORT
from pai_management.remote import Connection

_UNUSED_ID = 65519  # Not nobody's, whose other processes could read the password.
# In case sshd never learns that paictl has gone.
_LONGEST_SECONDS = 2 * 3600
_SLOWEST_BYTES_PER_SECOND = 1_000_000

# printf is a builtin, so the password is in no process's arguments.
_SERVE = f"""
folder=$(mktemp -d /run/paictl-offer.XXXXXX) && cd "$folder" || exit
trap 'kill "$server"; rm -rf "$folder"' EXIT
trap exit HUP PIPE TERM
mkdir -p shelf{dirname(INSTALL_ROOT)} shelf{BLOBS} && printf %s "$rules" >rules || exit
ln -s {INSTALL_ROOT} shelf{INSTALL_ROOT} && ln -s {BLOBS}/sha256 shelf{BLOBS}/ || exit
chown {_UNUSED_ID} . || exit
{BUSYBOX} httpd -f -p "$address:{RELAY_PORT}" -u {_UNUSED_ID}:{_UNUSED_ID} \\
    -h shelf -c "$folder/rules" </dev/null &
server=$!
# It gives up root once it has the port.
until grep -q '^Uid:.{_UNUSED_ID}' "/proc/$server/status"; do
    kill -0 "$server" && sleep 0.02 || exit
done
ready
timeout {_LONGEST_SECONDS} cat
"""
# bash, because a bare machine has no curl, and no busybox before it has fetched that.
_READ_ANSWER = """
exec 3<>"$0" && cat >&3 || exit
while read -r header <&3 && [ "${#header}" -gt 1 ]; do :; done
exec dd bs=256K count="$1" iflag=count_bytes,fullblock status=none <&3
"""


@dataclass(frozen=True)
class Offer:
    address: str
    password: str = field(repr=False)

    def fetch_command(self, path: str, size: int) -> str:
        """Shell that prints the file, or something else, or fails. Its digest tells."""
        server = f"/dev/tcp/{self.address}/{RELAY_PORT}"
        login = b64encode(f"paictl:{self.password}".encode()).decode()
        request = f"GET {path} HTTP/1.0\r\nAuthorization: Basic {login}\r\n\r\n"
        patience = 20 + size // _SLOWEST_BYTES_PER_SECOND
        # A firewall that drops the call would otherwise use up all that patience.
        return f"""{{
            timeout --foreground 3 bash -c ': <>"$0"' {quote(server)} &&
            printf %s {quote(request)} |
            timeout --foreground {patience} bash -c {quote(_READ_ANSWER)} {quote(server)} {size}
        }}"""


@contextmanager
def offering(machine: Connection, address: str, allowed: Iterable[str]) -> Iterator[Offer]:
    offer = Offer(address, secrets.token_hex(16))
    rules = "".join(f"A:{peer}\n" for peer in allowed) + f"D:*\n/:paictl:{offer.password}\n"
    script = f"address={quote(address)}\nrules={quote(rules)}\n{_SERVE}"
    with machine.keep_running(script, doing="offering the bundle to the other machines"):
        yield offer
