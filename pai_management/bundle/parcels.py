"""One file of the bundle on its way to a machine, and the shell that takes it in there."""

import posixpath
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from pai_management.bundle.inventory import FINGERPRINT, RECEIPT_SUFFIX
from pai_management.bundle.model import Blob, HostFile
from pai_management.bundle.store import gzipped
from pai_management.machine_paths import BLOBS, BUSYBOX

DAMAGED = "damaged"
"""What a script prints if the digest was wrong. It has then installed nothing."""


@dataclass(frozen=True)
class Parcel:
    label: str
    blob: Blob
    path: str
    """Its place on the machine."""
    source: Path
    """What the dev-box sends: the blob, or its compressed copy."""
    unpack: str
    """Shell that makes "$staged" out of "$partial"."""
    install: str
    """Shell that puts "$staged" in its place."""

    @property
    def partial(self) -> str:
        return f"{BLOBS}/partial/{self.source.name}"

    def upload_script(self, offset: int) -> str:
        """For the rest of `source` on stdin. At fixed offsets, two senders' bytes do not mix."""
        return self._script(f"""
dd of="$partial" bs=1M seek={offset} oflag=seek_bytes conv=notrunc status=none
exec 9<{BLOBS}
flock 9
{self.unpack}
""")

    def fetch_script(self, printing_it: str) -> str:
        return self._script(f'{printing_it} >"$staged" || {{ echo {DAMAGED}; exit 0; }}')

    def _script(self, staging: str) -> str:
        folder, name = posixpath.split(self.path)
        return f"""
partial={self.partial} name={quote(name)}
staged=.$name.$$
damaged() {{ rm -f "$partial"; echo {DAMAGED}; exit 0; }}
mkdir -p {BLOBS}/partial {BLOBS}/sha256 {quote(folder)}
cd {quote(folder)}
trap '[ ! -e ".$name.$$" ] || rm -f ".$name.$$"' EXIT
{staging}
is_intact() {{ [ "$("$@" <"$staged")" = "{self.blob.sha256}  -" ]; }}
# busybox, once it is there, uses the processor's own instructions and is four times as fast.
is_intact {BUSYBOX} sha256sum 2>/dev/null || is_intact sha256sum || damaged
{self.install}
"""


def file_parcel(file: HostFile) -> Parcel:
    unpack = """
if ! gzip -dc <"$partial" >"$staged"; then
  gzip -t <"$partial" || damaged
  exit 1  # The archive is sound, so the disk is full, and gzip has said so.
fi
"""
    install = f"""
chmod {file.mode:o} "$staged"
mv -f "$staged" "$name"
rm -f "$partial"  # Before the receipt, since no later run looks at a file that has one.
echo "{file.blob.digest} $({FINGERPRINT} "$name")" >".$name{RECEIPT_SUFFIX}"
"""
    label = posixpath.basename(file.destination)
    return Parcel(label, file.blob, file.destination, gzipped(file.blob), unpack, install)


def blob_parcel(blob: Blob, label: str) -> Parcel:
    # Another sender of the same blob may have finished first, and moved the file away.
    unpack = f"""
[ "$(stat -c %s "$name" 2>/dev/null)" != {blob.size} ] || {{ rm -f "$partial"; exit 0; }}
staged=$partial
"""
    path = f"{BLOBS}/sha256/{blob.sha256}"
    install = 'mv -f "$staged" "$name"; [ ! -e "$partial" ] || rm -f "$partial"'
    return Parcel(label, blob, path, blob.path, unpack, install)
