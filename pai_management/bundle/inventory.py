"""What a machine already holds of a bundle."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pai_management.bundle.model import HostFile, Image
from pai_management.machine_paths import BLOBS, CONTAINERD_SOCKET, CTR, INSTALL_ROOT

PINNED_LABEL = "io.cri-containerd.pinned=pinned"

# A file's receipt lies beside it and holds the digest that was checked on arrival, with the size
# and time that the file had then. While those two still match, the file need not be read again.
RECEIPT_SUFFIX = ".receipt"
FINGERPRINT = "stat -c '%s %Y %a'"

INVENTORY_SCRIPT = f"""
for receipt in {INSTALL_ROOT}/*/.*{RECEIPT_SUFFIX}; do
  [ -r "$receipt" ] || continue
  read -r digest fingerprint < "$receipt" || continue
  name=${{receipt##*/.}}
  file=${{receipt%/*}}/${{name%{RECEIPT_SUFFIX}}}
  if [ "$({FINGERPRINT} "$file" 2>/dev/null)" = "$fingerprint" ]; then
    echo "file $file $digest"
  fi
done
stat -c 'blob %n %s' {BLOBS}/sha256/* {BLOBS}/partial/* 2>/dev/null || true
if [ -S {CONTAINERD_SOCKET} ]; then
  timeout 20 {CTR} --connect-timeout 2s images list 2>/dev/null |
    awk '/{PINNED_LABEL}/ {{ print "image", $1, $3 }}' || true
fi
"""


@dataclass(frozen=True)
class Inventory:
    files: Mapping[str, str]
    """Digests, by path."""
    images: Mapping[str, str]
    """The manifest digests of containerd's pinned images, by name."""
    blob_sizes: Mapping[str, int]
    """By path, for whole blobs and for the beginnings that an interrupted send left."""

    def missing_files(self, files: Iterable[HostFile]) -> list[HostFile]:
        """Those that are absent or differ."""
        return [file for file in files if self.files.get(file.destination) != file.blob.digest]

    def missing_images(self, images: Iterable[Image]) -> list[Image]:
        """Those that containerd lacks, has not pinned, or holds with other content."""
        return [
            image
            for image in images
            if any(self.images.get(name) != image.manifest.digest for name in image.names)
        ]


def parse_inventory(text: str) -> Inventory:
    """Reads INVENTORY_SCRIPT's output, and skips the lines of any script that ran beside it."""
    files, images, blob_sizes = {}, {}, {}
    for line in text.splitlines():
        match line.split():
            case ["file", path, digest]:
                files[path] = digest
            case ["image", name, digest]:
                images[name] = digest
            case ["blob", path, size] if size.isdecimal():
                blob_sizes[path] = int(size)
    return Inventory(files, images, blob_sizes)
