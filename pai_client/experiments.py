"""Creating, watching and steering experiments."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from pai_client.experiment_records import ExperimentStatus, ExperimentSubmission, TrialStatus
from pai_client.paging import read_pages
from pai_client.patience import until_ended
from pai_client.records import Json
from pai_client.transport import Transport
from pai_formats.problems import Problem


class Experiments:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def create(
        self,
        text: str,
        folder: Path | None = None,
        *,
        include: Sequence[Path] = (),
        paused: bool = False,
        source: str = "experiment",
    ) -> ExperimentSubmission:
        """Uploads the code and runs the file `text`. Faults and warnings name it `source`."""
        from pai_client.experiment_code import pack_experiment

        code = None
        if folder or include:
            self.check(text, source=source)  # An upload may take minutes.
            with pack_experiment(Path(folder) if folder else None, include) as archive:
                code = archive.upload(self._transport)
        answer, warnings = self._post(source, config=text, code=code, paused=paused)
        return ExperimentSubmission(answer["id"], warnings)

    def check(self, text: str, *, source: str = "experiment") -> tuple[Problem, ...]:
        """Raises what `create` would, given the cluster as it is. Returns the warnings."""
        return self._post(source, config=text, validateOnly=True)[1]

    def get(self, experiment: int) -> ExperimentStatus:
        return ExperimentStatus.from_json(self._transport.json("GET", _path(experiment)))

    def search(
        self, *, user: str = "", states: Sequence[str] = (), keyword: str = "", limit: int = 100
    ) -> list[ExperimentStatus]:
        """Newest first. With no `user`, all that one may see."""
        found = self._pages("/experiments", limit, username=user, state=states, keyword=keyword)
        return list(map(ExperimentStatus.from_json, found))

    def trials(
        self,
        experiment: int,
        *,
        order: Literal["id", "best"] = "id",
        states: Sequence[str] = (),
        limit: int | None = None,
    ) -> list[TrialStatus]:
        found = self._pages(f"{_path(experiment)}/trials", limit, order=order, state=states)
        return list(map(TrialStatus.from_json, found))

    def trial(self, trial: int) -> TrialStatus:
        return TrialStatus.from_json(self._transport.json("GET", f"/trials/{trial:d}"))

    def watch(self, experiment: int, *, timeout: float | None = None) -> Iterator[ExperimentStatus]:
        """Yields the status, and again at each change, until it ends. Rides out outages."""

        def overdue(status: ExperimentStatus) -> Problem:
            cause = f"After {timeout:g} s, experiment {experiment} is still {status.state}."
            return Problem(cause, "It goes on. Wait again, or cancel it.")

        yield from until_ended(lambda: self.get(experiment), timeout, overdue)

    def wait(self, experiment: int, *, timeout: float | None = None) -> ExperimentStatus:
        """The final status, however it ended. `timeout` is in seconds."""
        return next(seen for seen in self.watch(experiment, timeout=timeout) if seen.has_ended)

    def pause(self, experiment: int) -> None:
        """Like the next two, it returns once the server has the request."""
        self._set_state(experiment, "paused")

    def activate(self, experiment: int) -> None:
        self._set_state(experiment, "active")

    def cancel(self, experiment: int) -> None:
        self._set_state(experiment, "canceled")

    def delete(self, experiment: int) -> None:
        """Erases one that has ended, with its logs, metrics and checkpoints."""
        self._transport.json("DELETE", _path(experiment))

    def config(self, experiment: int) -> str:
        """Its file, with the secrets hidden."""
        with self._transport.open("GET", f"{_path(experiment)}/config") as response:
            return response.read().decode()

    def code(self, experiment: int) -> bytes:
        """What was uploaded, as a .tar.gz."""
        with self._transport.open("GET", f"{_path(experiment)}/code") as response:
            return response.read()

    def _post(self, source: str, **body: object) -> tuple[Json, tuple[Problem, ...]]:
        answer, warnings = self._transport.post_file("/experiments", source, json=body)
        return answer["experiment"], warnings

    def _pages(self, path: str, limit: int | None, **query: Any) -> list[Json]:
        return read_pages(
            lambda page: self._transport.json("GET", path, params=query | page)["data"], limit
        )

    def _set_state(self, experiment: int, state: str) -> None:
        self._transport.json("PUT", f"{_path(experiment)}/state", json={"value": state})


def _path(experiment: int) -> str:
    return f"/experiments/{experiment:d}"
