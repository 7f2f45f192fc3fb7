import pytest

from pai_platform.api.routes import logs
from pai_platform.jobs import Outcome, log_search
from tests.support.stored_jobs import StoredJob, v2_job

JOB = "/api/v2/jobs/owner~train"
LOCATE = f"{JOB}/attempts/0/taskRoles/worker/taskIndex/0/attempts/0/logs"


@pytest.fixture
def job(api, owner):
    owner.post("/api/v2/jobs", json=v2_job(instances=2)).raise_for_status()
    return StoredJob(api, "owner")


def test_a_log_reads_from_any_byte_and_is_never_taken_for_a_page(owner, job):
    assert owner.get(f"{JOB}/log").raise_for_status().content == b""
    output = b"<script>alert(1)</script>\xff" + bytes(range(256)) * 4000
    job.start().write(output)

    whole = owner.get(f"{JOB}/log")
    assert whole.content == output
    assert whole.headers["Content-Type"].startswith("text/plain")
    assert whole.headers["X-Content-Type-Options"] == "nosniff"
    assert owner.get(f"{JOB}/log?offset=1000").content == output[1000:]
    tail = owner.get(f"{JOB}/log?offset=-10")
    assert (tail.content, tail.headers["X-Offset"]) == (output[-10:], str(len(output) - 10))
    assert owner.get(f"{JOB}/log?index=1").content == b""
    assert owner.get(f"{JOB}/log?role=ps").json()["code"] == "NoTaskError"


def test_following_begins_before_the_start_and_ends_with_the_attempt(owner, job):
    with owner.stream("GET", f"{JOB}/log?follow=true") as response:
        lines = response.iter_lines()
        job.start().write(b"epoch 1\n")
        assert next(lines) == "epoch 1"
        job.write(b"out of memory\n").end(Outcome.FAILED, 1, retry=True)
        job.start().write(b"second attempt\n")
        assert list(lines) == ["out of memory"]
    assert response.headers["X-Attempt"] == "0"
    assert owner.get(f"{JOB}/log").text == "second attempt\n"
    assert owner.get(f"{JOB}/log?attempt=0").text == "epoch 1\nout of memory\n"


def test_the_detail_links_to_each_tasks_log(owner, job):
    job.start().write(b"hello")
    tasks = owner.get(JOB).json()["taskRoles"]["worker"]["taskStatuses"]
    assert [owner.get(task["containerLog"]).text for task in tasks] == ["hello", ""]


def test_openpais_log_link_opens_one_log_for_a_while_and_is_no_login(api, owner, job, monkeypatch):
    def link(query=""):
        return owner.get(LOCATE + query).json()["locations"][0]["uri"]

    job.start().write(b"x" * 20_000)
    assert len(api.anonymous.get(link()).content) == 20_000
    assert len(api.anonymous.get(link("?tail-mode=true")).content) == 16 * 1024
    assert api.with_token(link().partition("ticket=")[2]).get(JOB).status_code == 401
    login = owner.headers["Authorization"].split()[1]
    assert api.anonymous.get("/api/v2/log", params={"ticket": login}).status_code == 401
    monkeypatch.setattr(logs, "LINK_SECONDS", -1)
    assert api.anonymous.get(link()).status_code == 401


@pytest.mark.parametrize("block_bytes", [7, 64, 2**21])
def test_a_search_finds_each_line_once_wherever_the_blocks_end(
    owner, job, monkeypatch, block_bytes
):
    monkeypatch.setattr(log_search, "BLOCK_BYTES", block_bytes)
    lines = ["Loss é.* 1", "", "nothing", "x" * 130 + "loss É.* loss é.* LOSS é.*", "1%\rloss é.*"]
    output = "\n".join(lines).encode()
    job.start().write(output)

    def search(**more):
        return owner.get(f"{JOB}/log/search", params={"text": "loss é.*", **more}).json()

    first = search(limit=2)
    rest = search(offset=first["nextOffset"])
    found = first["matches"] + rest["matches"]
    assert ([match["line"] for match in found], rest["nextOffset"]) == ([1, 4, 5], None)
    assert [found[0]["text"], found[2]["text"]] == ["Loss é.* 1", "loss é.*"]
    assert all(output[match["offset"] :].lower().startswith("loss é".encode()) for match in found)
    assert search(index=1)["matches"] == []
