"""Who gets each piece of the bundle from whom, so that the dev-box sends it about once."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.offers import Offer, offering
from pai_management.config.model import Machine
from pai_management.machine_paths import RELAY_PORT
from pai_management.progress import Progress
from pai_management.remote import Connection, Fleet, for_each

_TAKERS_AT_ONCE = 2
# The machine that gets a piece first may be stuck, so after this long a second one gets it too.
PATIENCE_SECONDS = 60.0
# Nobody can tell which end is at fault, so a failure counts against both.
_FAILURES_UNTIL_LEFT_OUT = 2


class Relay:
    """For many threads, each of which works on one machine."""

    def __init__(self, addresses: Mapping[Connection, str], progress: Progress) -> None:
        self._addresses = addresses
        self._progress = progress
        self._changed = threading.Condition()
        self._holders: dict[Hashable, list[Connection]] = defaultdict(list)
        self._uploads: Counter[Hashable] = Counter()
        self._takers: Counter[Connection] = Counter()
        self._failures: Counter[Connection] = Counter()
        self._has_warned = False
        self._offers: dict[Connection, Offer | None] = {}
        self._starting = {machine: threading.Lock() for machine in addresses}
        self._servers: list[ExitStack] = []

    def deliver(
        self,
        taker: Connection,
        piece: Hashable,
        fetch: Callable[[Offer], bool],
        upload: Callable[[], None],
    ) -> None:
        """`fetch` says whether the piece arrived intact. `upload` sends it from the dev-box."""
        if taker not in self._addresses:
            upload()
            return
        with self._turn(taker, piece) as giver:
            if giver is None:
                upload()
            elif not ((offer := self._offer_of(giver)) and fetch(offer)):
                self._count_failure(giver, taker)
                upload()
                self._warn_once(giver, taker)  # Only now: a full disk would have failed both.
            with self._changed:
                self._holders[piece].append(taker)

    def close(self) -> None:
        for_each(self._servers, ExitStack.close)

    @contextmanager
    def _turn(self, taker: Connection, piece: Hashable) -> Iterator[Connection | None]:
        """Waits for a machine that can give the piece, unless none has it or is getting it."""
        with self._changed:
            giver = self._await_giver(taker, piece)
            self._count(giver, piece, 1)
        try:
            yield giver
        finally:
            with self._changed:
                self._count(giver, piece, -1)
                self._changed.notify_all()

    def _await_giver(self, taker: Connection, piece: Hashable) -> Connection | None:
        patient_until = time.monotonic() + PATIENCE_SECONDS
        while self._takes_part(taker):
            patience = patient_until - time.monotonic()
            is_coming = self._uploads[piece] >= (1 if patience > 0 else 2)
            for holder in filter(self._takes_part, self._holders[piece]):
                if self._takers[holder] < _TAKERS_AT_ONCE:
                    return holder
                is_coming = True
            if not is_coming:
                break
            self._changed.wait(patience if patience > 0 else None)
        return None

    def _count(self, giver: Connection | None, piece: Hashable, change: int) -> None:
        if giver:
            self._takers[giver] += change
        else:
            self._uploads[piece] += change

    def _takes_part(self, machine: Connection) -> bool:
        return self._failures[machine] < _FAILURES_UNTIL_LEFT_OUT

    def _offer_of(self, giver: Connection) -> Offer | None:
        with self._starting[giver]:
            if giver not in self._offers:
                server, addresses = ExitStack(), self._addresses
                self._servers.append(server)
                try:
                    started = offering(giver, addresses[giver], addresses.values())
                    self._offers[giver] = server.enter_context(started)
                except PaiError:
                    self._offers[giver] = None
            return self._offers[giver]

    def _count_failure(self, giver: Connection, taker: Connection) -> None:
        with self._changed:
            self._failures.update([giver, taker])
            self._changed.notify_all()

    def _warn_once(self, giver: Connection, taker: Connection) -> None:
        with self._changed:
            is_first, self._has_warned = not self._has_warned, True
        if is_first:
            cause = f"It could not take a file from {giver.name}, so this computer sent it."
            fix = f"That is only slower. Open TCP port {RELAY_PORT} between the machines."
            self._progress.warn(Problem(cause, fix, taker.name))


DIRECT = Relay({}, Progress())
"""Passes nothing on."""


def relay_among(machines: Iterable[Machine], fleet: Fleet, progress: Progress) -> Relay:
    return Relay({fleet[machine.login]: machine.address for machine in machines}, progress)
