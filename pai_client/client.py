"""The typed client of the REST server."""

import re
import ssl
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self
from urllib.parse import quote

from pai_client import following, records
from pai_client.accounts import Accounts
from pai_client.addresses import server_url
from pai_client.experiments import Experiments
from pai_client.files import Files
from pai_client.patience import until_ended
from pai_client.records import JobStatus, JobSummary, Submission, TaskStatus, Usage
from pai_client.results import Results
from pai_client.spark import SparkCluster
from pai_client.transport import Transport
from pai_formats.problems import PaiError, Problem

if TYPE_CHECKING:
    from pai_client.entering import Entrance
    from pai_client.images.account import RegistryAccount

_LOGIN_SECONDS = 30 * 24 * 3600


class Client:
    """Every method raises `PaiError` on failure. A `job` is one's own NAME, or USER~NAME."""

    def __init__(
        self, url: str, *, token: str | None = None, trust: Path | ssl.SSLContext | None = None
    ) -> None:
        """`trust` is a CA file or a TLS context. The default is the system's authorities."""
        self.url = server_url(url)
        self._transport = Transport(self.url, trust)
        self._transport.use_token(token)
        self._user: str | None = None
        self.files = Files(self._transport)
        self.experiments = Experiments(self._transport)
        self.results = Results(self._transport)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def login(self, user: str, password: str) -> str:
        """Returns the token that this client uses from now on."""
        credentials = {"username": user, "password": password, "expiration": _LOGIN_SECONDS}
        answer = self._transport.json("POST", "/authn/basic/login", json=credentials)
        token: str = answer["token"]
        self._transport.use_token(token)
        self._user = answer["user"]
        return token

    def logout(self) -> None:
        """Revokes the token."""
        self._transport.json("DELETE", "/authn/basic/logout")
        self._transport.use_token(None)
        self._user = None

    def user(self) -> str:
        """Whose token this is."""
        if self._user is None:
            self._user = str(self._transport.json("GET", "/users/me")["username"])
        return self._user

    def submit(self, text: str, *, source: str = "job") -> Submission:
        """Takes the text of either job format. Faults and warnings name it `source`."""
        headers = {"Content-Type": "text/yaml; charset=utf-8"}
        answer, warnings = self._transport.post_file(
            "/jobs", source, content=text.encode(), headers=headers
        )
        return Submission(f"{answer['username']}~{answer['name']}", warnings)

    def upload_code(self, folder: Path) -> str:
        """Returns the hash for `extras.paictl.code`. Code that the server has is not sent."""
        from pai_client.packing import pack

        with pack(folder) as archive:
            return archive.upload(self._transport)

    def jobs(
        self,
        *,
        user: str | None = None,
        states: Sequence[str] = (),
        keyword: str | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[JobSummary]:
        """Newest first. With no `user`, all the jobs that one may see."""
        query = {"username": user, "state": ",".join(states), "keyword": keyword}
        page = {"limit": limit, "offset": offset}
        found = self._transport.json(
            "GET", "/jobs", params={key: value for key, value in query.items() if value} | page
        )
        return [records.summary_from_json(job) for job in found]

    def status(self, job: str) -> JobStatus:
        return records.status_from_json(self._transport.json("GET", self._path(job)))

    def watch(self, job: str, *, timeout: float | None = None) -> Iterator[JobStatus]:
        """Yields the status, and again at each change, until the job ends. Rides out outages."""

        def overdue(status: JobStatus) -> Problem:
            state = f"{status.state}. {status.reason}".strip()
            cause = f"After {timeout:g} s the job is still {state}"
            return Problem(cause, "It goes on. Wait again, or stop it.", status.id)

        yield from until_ended(lambda: self.status(job), timeout, overdue)

    def wait(self, job: str, *, timeout: float | None = None) -> JobStatus:
        """The final status, whether or not the job succeeded. `timeout` is in seconds."""
        return next(status for status in self.watch(job, timeout=timeout) if status.has_ended)

    def logs(
        self, job: str, *, role: str | None = None, index: int = 0, attempt: int | None = None
    ) -> str:
        """One task's output so far: by default that of the first role's, in the latest attempt."""
        choice = {"role": role, "index": index, "attempt": attempt}
        params = {key: value for key, value in choice.items() if value is not None}
        with self._transport.open("GET", f"{self._path(job)}/log", params=params) as response:
            return response.read().decode(errors="replace")

    def follow(
        self, job: str, *, role: str | None = None, index: int = 0, attempt: int | None = None
    ) -> Iterator[str]:
        """One task's output as it comes, from that attempt to the job's end. Rides out outages."""
        status = self.status(job)
        task = select_tasks(status, role, index)[0]
        start = following.Place(task.role, index, status.attempt if attempt is None else attempt)
        path = f"{self._path(job)}/log"
        return following.follow(self._transport, path, start, status, lambda: self.status(job))

    def stop(self, job: str) -> None:
        """Returns once the server has the request. `wait` tells when the job has ended."""
        self._transport.json("PUT", f"{self._path(job)}/executionType", json={"value": "STOP"})

    def delete(self, job: str) -> None:
        """Erases a job that has ended, with its logs."""
        self._transport.json("DELETE", self._path(job))

    def usage(
        self,
        *,
        by: Literal["user", "team", "pool"] = "user",
        since: str | None = None,
        until: str | None = None,
    ) -> list[Usage]:
        """`since` and `until` are ISO 8601 dates or times."""
        query = {"by": by, "since": since, "until": until}
        params = {key: value for key, value in query.items() if value}
        rows = self._transport.json("GET", "/usage", params=params)
        return [Usage(row["name"], row["gpuHours"], row["cpuHours"]) for row in rows]

    def entrance(self, job: str, role: str, index: int) -> "Entrance":
        """For the `pai` command. It is no part of the SDK, and may change."""
        from pai_client.entering import Entrance

        return Entrance(self._transport, self._path(job), role, index)

    def cluster_list(self, of: Literal["agents", "pools"]) -> list[records.Json]:
        """For the `pai` command. It is no part of the SDK, and may change."""
        return list(self._transport.json("GET", f"/{of}"))

    def audit_entries(self, limit: int, **filters: str | None) -> list[records.Json]:
        """For the `pai` command. It is no part of the SDK, and may change."""
        params = {name: value for name, value in filters.items() if value}
        found: list[records.Json] = []
        while len(found) < limit:
            size = {"limit": min(limit - len(found), 1000)}
            page = self._transport.json("GET", "/audit", params=params | size)
            found += page["data"]
            if page["next"] is None:
                break
            params["before"] = page["next"]
        return found

    def accounts(self) -> Accounts:
        """For the `pai` command. It is no part of the SDK, and may change."""
        return Accounts(self._transport)

    def spark(self) -> SparkCluster:
        """For the `pai` command. It is no part of the SDK, and may change."""
        return SparkCluster.from_json(self._transport.json("GET", "/spark"))

    def registry_account(self) -> "RegistryAccount":
        """For the `pai` command. It is no part of the SDK, and may change."""
        from pai_client.images.account import RegistryAccount

        return RegistryAccount(self._transport)

    def _path(self, job: str) -> str:
        if not re.fullmatch(r"(?!\.+$)[^/\s]+", job):
            raise PaiError(Problem(f"{job!r} is not a job's name.", "See `pai job list`."))
        return "/jobs/" + quote(job, safe="")


def select_tasks(status: JobStatus, role: str | None, index: int | None) -> list[TaskStatus]:
    """The tasks of that role and index, of which there is at least one. None stands for any."""
    tasks = [t for t in status.tasks if role in (None, t.role) and index in (None, t.index)]
    if not tasks:
        last = {task.role: task.index for task in status.tasks}
        known = ", ".join(f"{name} (0 to {highest})" for name, highest in last.items())
        raise PaiError(Problem("The job has no such task.", f"Its roles are {known}.", status.id))
    return tasks
