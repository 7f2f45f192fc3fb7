"""The images on the machines that take jobs, reached over SSH."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from pai_client.images.archives import SavedImage
from pai_formats.images import ImageName
from pai_formats.problems import PaiError, Problem
from pai_management.bundle import INVENTORY_SCRIPT, Blob, Image, parse_inventory, send_images
from pai_management.bundle.oci import BUNDLED_REPOSITORY
from pai_management.config import Machine
from pai_management.machine_paths import BLOBS, CTR
from pai_management.progress import Progress
from pai_management.remote import for_each
from pai_management.services import Cluster

_NOT_FOR_JOBS = re.compile(rf"sha256:|.*@|{BUNDLED_REPOSITORY}/|registry\.k8s\.io/")


def workers_of(cluster: Cluster) -> list[Machine]:
    return [machine for machine in cluster.config.machines if machine.takes_jobs]


def load_onto_machines(
    cluster: Cluster, saved: SavedImage, names: Sequence[ImageName], progress: Progress
) -> None:
    """Pinned, since nothing could pull it again."""
    workers = [m for m in workers_of(cluster) if m.hardware.architecture == saved.architecture]
    if not workers:
        cause = f"It is for {saved.architecture} machines, and no worker is one."
        raise PaiError(Problem(cause, "Pull or build it with `--platform`.", str(names[0])))
    parts = (saved.manifest, saved.config, *saved.layers)
    manifest, config, *layers = (Blob(part.digest, part.size, part.path) for part in parts)
    reference, *aliases = map(str, names)
    image = Image(reference, manifest, config, tuple(layers), tuple(aliases))
    for_each(workers, partial(_load, cluster, image, progress))


def count_holders(cluster: Cluster, progress: Progress) -> Counter[str]:
    """By image, how many workers have it."""

    def names_on(machine: Machine) -> list[str]:
        with suppress(PaiError):
            connection = cluster.fleet[machine.login]
            return connection.run(f"{CTR} images list -q", doing="listing images").stdout.split()
        fix = "Check it with `paictl cluster status -p DIR`."
        progress.warn(Problem("It does not answer, so it is not counted.", fix, machine.hostname))
        return []

    listed = for_each(workers_of(cluster), names_on)
    return Counter(name for names in listed for name in names if not _NOT_FOR_JOBS.match(name))


def remove_from_machines(cluster: Cluster, name: ImageName) -> int:
    """Returns how many had it. Its layers go with the last of its names and containers."""
    # containerd also keeps each image under its digests, and those alone would hold its layers.
    script = f"""
        name={shlex.quote(str(name))}
        listed=$({CTR} images list)
        names=$(awk -v name="$name" '
            {{ digest[$1] = $3; if ($1 !~ /^sha256:|@/) tags[$3]++ }}
            END {{
                if (!(name in digest)) exit
                for (each in digest)
                    if (each == name || digest[each] == digest[name] && tags[digest[name]] == 1)
                        print each
            }}' <<END
$listed
END
        )
        [ -z "$names" ] || {CTR} images remove --sync $names
    """

    def remove(machine: Machine) -> bool:
        connection = cluster.fleet[machine.login]
        return bool(connection.run(script, timeout=600, doing=f"removing {name}").stdout)

    return sum(for_each(workers_of(cluster), remove))


def _load(cluster: Cluster, image: Image, progress: Progress, machine: Machine) -> None:
    connection = cluster.fleet[machine.login]
    with progress.step(f"{machine.hostname}: load {image.reference}"):
        before = parse_inventory(connection.run(INVENTORY_SCRIPT, doing="listing images").stdout)
        send_images(connection, [image], before, progress)
        # containerd has its own copy now, and a job's image may be huge.
        sent = {f"{BLOBS}/sha256/{blob.sha256}" for blob in image.blobs} - before.blob_sizes.keys()
        connection.run(f"rm -f {' '.join(sent)}", doing="tidying up")
