import hashlib
import os
import random
import subprocess
import sys
import tracemalloc

import pytest

from pai_management.bundle.download import NotOnMirrorError, Server
from pai_management.bundle.mirrors import Mirror
from pai_management.bundle.store import Store
from pai_management.remote import for_each
from tests.support.bundles import Recorder, problems_of
from tests.support.file_server import serving
from tests.support.sshd import free_port

CONTENT = random.Random(1).randbytes(400_000)
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def store(tmp_path, web):
    web.put("file", CONTENT)
    return Store(tmp_path / "cache")


def fetch(url, store, size=None, **mirror):
    progress = Recorder()
    server = Server(Mirror(url, "the test", **mirror), store)
    blob = server.fetch("file", SHA256, size, progress.advance)
    assert blob.path.read_bytes() == CONTENT
    assert progress.moved == len(CONTENT)


def ranges(web):
    return [headers["Range"] for _, headers in web.requests]


def test_a_cached_file_is_not_asked_for_again(web, store):
    fetch(web.url, store)
    fetch(web.url, store)
    assert ranges(web) == [None]


def test_a_broken_connection_resumes_where_it_broke(web, store):
    web.faults = ["cut", 503, "cut"]
    fetch(web.url, store)
    assert ranges(web) == [None, "bytes=200000-", "bytes=200000-", "bytes=300000-"]


def test_the_next_run_resumes_what_this_one_gave_up(web, store):
    web.faults = ["cut", 500, 502, 429]
    [problem] = problems_of(fetch, web.url, store)
    assert "429" in problem.cause
    fetch(web.url, store)
    assert ranges(web)[-1] == "bytes=200000-"


def test_a_server_without_ranges_starts_over(web, store):
    web.faults = ["cut", "no ranges"]
    fetch(web.url, store)
    assert len(web.requests) == 2


@pytest.mark.parametrize("size", [None, len(CONTENT)])
@pytest.mark.parametrize(
    "left", [b"rubbish", CONTENT, CONTENT + b"more"], ids=["wrong", "whole", "too long"]
)
def test_whatever_an_earlier_run_left_ends_well(web, store, left, size):
    store.partial_path(SHA256).write_bytes(left)
    fetch(web.url, store, size)


def test_other_content_never_enters_the_cache(web, store):
    web.put("file", b"<html>Please sign in to this network</html>")
    [problem] = problems_of(fetch, web.url, store)
    assert SHA256 in problem.detail
    assert not list((store.folder / "blobs").iterdir())


def test_a_missing_file_is_not_retried(web, store):
    (web.folder / "file").unlink()
    with pytest.raises(NotOnMirrorError):
        fetch(web.url, store)
    assert len(web.requests) == 1


def test_a_mirrors_password_is_sent_and_never_shown(web, store):
    web.faults = [401]
    [problem] = problems_of(fetch, web.url.replace("//", "//admin:hunter2@"), store)
    assert web.requests[0][1]["Authorization"] == "Basic YWRtaW46aHVudGVyMg=="
    assert problem.where == web.url
    assert "hunter2" not in repr(problem)


def test_a_dead_mirror_is_one_problem_for_all_its_files(store):
    server = Server(Mirror(f"http://127.0.0.1:{free_port()}", "the test"), store)
    problems = problems_of(for_each, map(str, range(30)), server.read)
    [problem] = set(problems)
    assert "--bundle" in problem.fix


@pytest.mark.parametrize("named_by", ["variable", "client"])
def test_a_proxy_is_used(web, store, monkeypatch, named_by):
    behind = f"http://127.0.0.1:{free_port()}"
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    if named_by == "variable":
        monkeypatch.setenv("http_proxy", web.url)
    fetch(behind, store, proxy=web.url if named_by == "client" else None)
    assert web.requests[0][0] == f"{behind}/file"


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_a_private_ca_is_refused_until_it_is_named(web, store, tmp_path, monkeypatch, variable):
    pem = tmp_path / "server.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", "-"]
    command += ["-subj", "/CN=mirror"]
    pem.write_bytes(subprocess.check_output([*command, "-addext", "subjectAltName=IP:127.0.0.1"]))
    with serving(web.folder, pem) as secure:
        [problem] = problems_of(fetch, secure.url, store)
        assert "SSL_CERT_FILE" in problem.fix
        monkeypatch.setenv(variable, str(pem))
        fetch(secure.url, store)


def test_processes_that_share_a_cache_download_once(web, store):
    script = f"""
from pathlib import Path
from pai_management.bundle.download import Mirror, Server, Store
server = Server(Mirror({web.url!r}, ""), Store(Path({str(store.folder)!r})))
print(flush=True)
input()
server.fetch("file", {SHA256!r}, None, lambda size: None)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    processes = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
    assert [process.wait() for process in processes] == [0, 0]
    assert len(web.requests) == 1


def test_memory_does_not_grow_with_the_file(tmp_path):
    content = bytes(50_000_000)
    (tmp_path / "large").write_bytes(content)
    port = free_port()
    serve = [sys.executable, "-um", "http.server", "-b", "127.0.0.1", "-d", tmp_path, str(port)]
    server = Server(Mirror(f"http://127.0.0.1:{port}", "the test"), Store(tmp_path / "cache"))
    with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            process.stdout.readline()
            tracemalloc.start()
            server.fetch("large", hashlib.sha256(content).hexdigest(), None, lambda size: None)
            assert tracemalloc.get_traced_memory()[1] < 10_000_000
            [problem] = problems_of(server.read, "large")
            assert "far larger" in problem.cause
        finally:
            tracemalloc.stop()
            process.kill()
