"""A job's state in OpenPAI's words, which differ between the versions of its API."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pai_platform.jobs import State

PaiState = Literal["WAITING", "RUNNING", "STOPPING", "SUCCEEDED", "FAILED", "STOPPED"]

STATES: Mapping[State, PaiState] = {
    State.QUEUED: "WAITING",
    State.STARTING: "WAITING",
    State.RUNNING: "RUNNING",
    State.STOPPING: "STOPPING",
    State.SUCCEEDED: "SUCCEEDED",
    State.FAILED: "FAILED",
    State.STOPPED: "STOPPED",
}

FAILED_WITH_NO_EXIT_CODE = -1


@dataclass(frozen=True)
class Dialect:
    states: Mapping[State, PaiState]
    sub_states: Mapping[State, str]
    completed: str
    stopped_exit_code: int

    def sub_state(self, state: State) -> str:
        return self.sub_states.get(state, self.completed)

    def exit_code(self, state: State, own: int | None) -> int | None:
        """OpenPAI's clients tell how a job ended from this code alone."""
        return {
            State.SUCCEEDED: 0,
            State.STOPPED: self.stopped_exit_code,
            State.FAILED: own or FAILED_WITH_NO_EXIT_CODE,
        }.get(state)


V1 = Dialect(
    states={**STATES, State.STOPPING: "RUNNING"},
    sub_states={
        State.QUEUED: "FRAMEWORK_WAITING",
        State.STARTING: "APPLICATION_LAUNCHED",
        State.RUNNING: "APPLICATION_RUNNING",
        State.STOPPING: "APPLICATION_RETRIEVING_DIAGNOSTICS",
    },
    completed="FRAMEWORK_COMPLETED",
    stopped_exit_code=-7351,
)

V2 = Dialect(
    states=STATES,
    sub_states={
        State.QUEUED: "AttemptCreationPending",
        State.STARTING: "AttemptPreparing",
        State.RUNNING: "AttemptRunning",
        State.STOPPING: "AttemptDeleting",
    },
    completed="Completed",
    stopped_exit_code=-210,
)
