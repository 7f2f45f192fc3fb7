"""Putting files into a task's container: its code, its peers, warnings.

They go through Kubernetes' exec, so the wrapper needs no network client and no credentials.
"""

from collections.abc import Iterable, Sequence

from pai_platform.jobs import variables
from pai_platform.jobs.code import code_key, read_code
from pai_platform.jobs.controller.kubernetes import Kubernetes
from pai_platform.jobs.manifests import (
    BUSYBOX,
    CODE_FILE,
    PEERS_FILE,
    WORK,
    AttemptPlan,
    exports,
    shared_peers_script,
)
from pai_platform.jobs.variables import Peer
from pai_platform.kube.api import KubernetesError
from pai_platform.store.artifacts import ArtifactStore

# A file appears whole or not at all, so a hand-over that is cut short can simply be repeated.
RECEIVE = """
set -e
busybox=$0 file=$1 size=$2
"$busybox" dd of="$file.$$" bs=65536 count="$size" iflag=count_bytes,fullblock status=none
[ "$("$busybox" stat -c %s "$file.$$")" = "$size" ]
"$busybox" mv "$file.$$" "$file"
"""

# The output of the first process is the task's log. A terminal that is held must not hold this.
ANNOUNCE = """
for output in /proc/1/fd/1 /dev/pts/[0-9]*; do
    if [ -w "$output" ]; then "$0" timeout 2 "$0" printf '\\n%s\\n' "$1" >"$output"; fi
done
exit 0
"""


class Release:
    """What lets the tasks of one attempt past the start barrier."""

    def __init__(
        self,
        kubernetes: Kubernetes,
        artifacts: ArtifactStore,
        plan: AttemptPlan,
        peers: Sequence[Peer],
    ) -> None:
        self._kubernetes, self._artifacts = kubernetes, artifacts
        self._plan, self._peers = plan, peers
        self._shared_script = shared_peers_script(plan.job, peers) if peers else ""

    def send(self, pod: str, rank: int) -> None:
        if digest := self._plan.job.code_sha256:
            size = self._artifacts.size(code_key(self._plan.user, digest))
            if size is None:
                raise KubernetesError("Its code is no longer in the artifact store.", 400)
            code = read_code(self._artifacts, self._plan.user, digest)
            send_file(self._kubernetes, pod, CODE_FILE, code, size)
        if self._peers:
            own = variables.framework_variables(self._peers[rank], self._peers)
            script = (self._shared_script + exports(own)).encode()
            send_file(self._kubernetes, pod, PEERS_FILE, [script], len(script))


def announce(kubernetes: Kubernetes, pod: str, line: str) -> None:
    """In the task's log, and on the terminals that are open in it."""
    kubernetes.execute(pod, [BUSYBOX, "sh", "-c", ANNOUNCE, BUSYBOX, line], ())


def send_file(
    kubernetes: Kubernetes, pod: str, name: str, content: Iterable[bytes], size: int
) -> None:
    command = [BUSYBOX, "sh", "-c", RECEIVE, BUSYBOX, f"{WORK}/{name}", str(size)]
    kubernetes.execute(pod, command, content)
