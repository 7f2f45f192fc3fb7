"""Finding a master to work through, when any one of them may be dead."""

import threading
from enum import IntEnum
from queue import SimpleQueue

from pai_formats.problems import PaiError
from pai_management.config.model import Configuration, Machine
from pai_management.machine_paths import ADMIN_KUBECONFIG, API_PORT, KUBECTL
from pai_management.remote.fleet import Fleet

QUORUM_FIX = (
    "If masters are only switched off or cut off, bring them back: etcd then recovers by itself. "
    "If most are lost for good, restore a backup with `paictl cluster restore`."
)

_PROBE = f"""
if {KUBECTL} --server https://127.0.0.1:{API_PORT} --request-timeout=5s get --raw /readyz; then
    echo READY
elif [ -f {ADMIN_KUBECONFIG} ]; then
    echo INSTALLED
else
    echo BARE
fi
"""


class _State(IntEnum):
    READY = 0
    INSTALLED = 1
    BARE = 2


def answering_master(config: Configuration, fleet: Fleet) -> Machine:
    """The first whose API server says that it is ready, so that a dead one holds nothing up.

    Failing that, one that has Kubernetes, or that at least answers SSH.
    """
    masters = config.masters
    if len(masters) == 1:
        return masters[0]
    answers: SimpleQueue[tuple[Machine, _State | Exception]] = SimpleQueue()

    def ask(master: Machine) -> None:
        try:
            said = fleet[master.login].run(_PROBE, doing="asking its API server").stdout
            answers.put((master, next(state for state in _State if state.name in said)))
        except Exception as error:
            answers.put((master, error))

    for master in masters:
        threading.Thread(target=ask, args=(master,), daemon=True).start()
    states, failures = {}, {}
    for _ in masters:
        match answers.get():
            case master, _State.READY:
                return master
            case master, _State() as state:
                states[master] = state
            case master, PaiError() as error:
                failures[master] = error
            case _, Exception() as bug:
                raise bug
    if not states:
        raise PaiError(*(problem for master in masters for problem in failures[master].problems))
    return min(states, key=lambda master: (states[master], masters.index(master)))
