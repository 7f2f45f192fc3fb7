"""The SDK against the real REST server and PostgreSQL."""

import http.server
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import pytest

from pai_client import Client, PaiError, RefusedError, UnavailableError, patience, transport
from pai_client.addresses import server_url
from pai_platform.jobs import Outcome
from tests.client.helpers import USER
from tests.support.api_server import ServerProcess, serving
from tests.support.postgres import free_port
from tests.support.stored_jobs import StoredJob, v1_job, v2_job


@pytest.fixture
def job(api, client):
    client.submit(json.dumps(v2_job(gpus=2)))
    return StoredJob(api, USER)


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        (" Master ", "http://master:9186"),
        ("master:8000", "http://master:8000"),
        ("master:80", "http://master:80/rest-server"),
        ("https://master/", "https://master/rest-server"),
        ("https://master:9186/api/v2/", "https://master:9186"),
        ("http://master/rest-server/api/v1", "http://master/rest-server"),
        ("[2001:db8::1]", "http://[2001:db8::1]:9186"),
    ],
)
def test_addresses(typed, url):
    assert server_url(typed) == url
    assert server_url(url) == url


@pytest.mark.parametrize("typed", ["", "ftp://a", "a:b", "a b", "http://me:hunter2@a", "[::1"])
def test_a_bad_address_is_refused_and_not_repeated(typed):
    with pytest.raises(PaiError, match="address") as caught:
        Client(typed)
    assert "hunter2" not in str(caught.value)


def test_a_job_from_submission_to_deletion(client, job):
    job.wait("The pool is full.", 3)
    waiting = client.status("train")
    assert (waiting.id, waiting.state) == (f"{USER}~train", "WAITING")
    assert (waiting.reason, waiting.queue_position) == ("The pool is full.", 3)

    job.start(ago=timedelta(hours=1)).write("héllo\n".encode()).end(Outcome.FAILED, 7)
    final = client.wait("train")
    assert (final.succeeded, final.exit_code, final.tasks[0].machine) == (False, 7, "node-1")
    assert client.logs("train") == "héllo\n"
    assert [found.name for found in client.jobs(states=["FAILED"])] == ["train"]
    assert client.jobs(states=["RUNNING"]) == []
    assert client.usage()[0].gpu_hours == pytest.approx(2, abs=0.05)

    client.delete("train")
    with pytest.raises(RefusedError) as caught:
        client.status("train")
    assert caught.value.code == "NoJobError"


def test_a_v1_name_with_a_tilde_is_reached_by_its_id(client):
    submission = client.submit(json.dumps(v1_job("a~b")))
    client.stop(submission.id)
    assert client.status(submission.id).name == "a~b"


@pytest.mark.parametrize("name", ["", "..", "../users", "a b"])
def test_a_name_cannot_lead_to_another_route(client, name):
    with pytest.raises(PaiError, match="not a job's name"):
        client.delete(name)


def test_faults_and_warnings_name_the_callers_file(client):
    with pytest.raises(RefusedError, match=r"mine\.json:2: `jobName`"):
        client.submit(json.dumps(v1_job("a b"), indent=1), source="mine.json")
    submission = client.submit(json.dumps(v1_job(authFile="hdfs://a")), source="mine.json")
    assert [warning.where for warning in submission.warnings] == ["mine.json:1"]


def test_a_timeout_says_why_the_job_waits(client, job):
    job.wait("The pool is full.", 1)
    with pytest.raises(PaiError, match=r"still WAITING\. The pool is full\."):
        client.wait("train", timeout=0)


def test_following_goes_on_through_a_retry_and_keeps_characters_whole(client, job):
    job.start().write("first é".encode()[:-1])
    pieces = client.follow("train")
    assert next(pieces) == "first "
    job.write("é\n".encode()[1:]).end(Outcome.FAILED, 1, retry=True)
    job.start().write(b"second\n").end()
    assert "".join(pieces) == "é\nsecond\n"
    assert client.logs("train", attempt=0) == "first é\n"


def test_a_task_that_has_ended_is_not_read_at_every_look_at_its_job(client, job, monkeypatch):
    job.start().write(b"done\n")
    running = client.status("train")
    job.end()
    statuses = [*[running] * 6, client.status("train")]
    monkeypatch.setattr(client, "status", lambda _: statuses.pop(0))
    reads = []
    client._transport._http.event_hooks["request"].append(reads.append)
    assert "".join(client.follow("train")) == "done\n"
    assert (statuses, len(reads)) == ([], 2)


def test_a_quiet_task_is_not_taken_for_an_outage(client, job, caplog):
    def hurry_logs(request):
        if request.url.path.endswith("/log"):
            request.extensions["timeout"] = httpx.Timeout(60, read=0.5).as_dict()

    client._transport._http.event_hooks["request"].append(hurry_logs)
    job.start().write(b"before\n")
    pieces = client.follow("train")
    assert next(pieces) == "before\n"
    threading.Timer(1.2, lambda: job.write(b"after\n").end()).start()
    assert "".join(pieces) == "after\n"
    assert "Trying again" not in caplog.text


def test_follow_and_wait_ride_out_a_killed_server(api, client, job, settings_values, tmp_path):
    values = {**settings_values, "api_port": free_port()}
    token = api.as_user(USER).headers["Authorization"].split()[1]
    job.start().write(b"before\n")
    with Client(f"127.0.0.1:{values['api_port']}", token=token) as rider:
        with ServerProcess(values, tmp_path) as process:
            process.wait_for()
            pieces, statuses = rider.follow("train"), rider.watch("train")
            assert (next(pieces), next(statuses).state) == ("before\n", "RUNNING")
        job.write(b"meanwhile\n")
        with ThreadPoolExecutor() as pool:
            rest, later = pool.submit("".join, pieces), pool.submit(list, statuses)
            with serving(values):
                job.write(b"after\n").end()
                assert rest.result() == "meanwhile\nafter\n"
                assert later.result()[-1].succeeded


def test_an_outage_that_lasts_is_reported(client, job, server, monkeypatch):
    monkeypatch.setattr(patience, "LONGEST_OUTAGE_SECONDS", 0.2)
    statuses = client.watch("train")
    next(statuses)
    server.close()
    with pytest.raises(UnavailableError, match="does not answer"):
        next(statuses)


def test_another_web_server_is_named_as_such():
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as other:
        threading.Thread(target=other.handle_request).start()
        address = f"127.0.0.1:{other.server_port}"
        with Client(address) as client, pytest.raises(PaiError, match="not paictl's REST server"):
            client.jobs()


def test_https_to_a_plain_server_is_explained(api):
    with Client(api.url.replace("http", "https")) as client, pytest.raises(PaiError, match="TLS"):
        client.jobs()


def test_known_code_is_not_sent_again(client, tmp_path, monkeypatch):
    folder = tmp_path / "code"
    folder.mkdir()
    (folder / "train.py").write_text("print(1)")
    first = client.upload_code(folder)
    monkeypatch.setattr(transport.Transport, "json", lambda *_, **__: pytest.fail("sent again"))
    assert client.upload_code(folder) == first
