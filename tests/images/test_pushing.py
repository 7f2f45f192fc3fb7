"""`pai image` and Docker's login protocol, against the real registry behind the real gateway."""

import gzip
import json
import random
import shutil
import subprocess

import httpx
import pytest

from pai_formats.registry_tokens import MACHINE_USER
from tests.support.api_server import ADMIN_PASSWORD, PASSWORD
from tests.support.images import saved_image
from tests.support.registry import tar_of

NOISE = random.Random(0).randbytes(3_000_000)


@pytest.fixture
def push(pai, tmp_path):
    def push(*name, content=b"one", **options):
        archive = tmp_path / "image.tar"
        archive.write_bytes(saved_image(["team/tool:1"], {"a": NOISE}, {"b": content}, **options))
        return pai("image", "push", archive, *name)

    return push


def digests(pai):
    return {i["name"]: i["digest"] for i in json.loads(pai("image", "list", "--json").out)}


def as_docker_would(master, method, path, login):
    """Follows the registry's challenge to a token, and asks again."""
    with httpx.Client(base_url=master.url, trust_env=False) as http:
        challenge = http.request(method, path).headers["WWW-Authenticate"].removeprefix("Bearer ")
        query = dict(part.split('="') for part in challenge.rstrip('"').split('",'))
        granted = http.get(query.pop("realm"), params=query, auth=login)
        if not granted.is_success:
            return granted.status_code
        headers = {"Authorization": f"Bearer {granted.json()['token']}"}
        return http.request(method, path, headers=headers).status_code


def test_an_image_goes_into_its_users_folder(master, log_in, pai, push):
    log_in("ada")
    assert push().out == "pai.internal/ada/tool:1\n"
    log_in("Bo.Li@example.org", f"{master.url}/rest-server")
    assert push("other").out == "pai.internal/bo-li-example-org__76d92d76c9/other:latest\n"
    listed = pai("image", "list")
    assert "pai.internal/ada/tool:1" in listed.out and "3.0 MB" in listed.out


def test_nobody_replaces_or_removes_anothers_image_or_a_shared_one(log_in, pai, push):
    log_in("ada")
    push()
    before = digests(pai)
    log_in("ad")
    for refused in (
        push("ada/tool:1", content=b"two"),
        push("pai.internal/jupyter"),
        pai("image", "remove", "ada/tool:1"),
    ):
        assert refused.code == 1 and "your own folder" in refused.err
    assert digests(pai) == before


def test_who_may_do_what_with_dockers_login(master, log_in, push):
    log_in("ada")
    push()
    master.api.as_user("bo")
    token = master.api.as_user("ada").post("/api/v2/tokens/application").json()["token"]
    expected = {
        None: (401, 401),
        ("ada", "wrong"): (401, 401),
        ("nobody", PASSWORD): (401, 401),
        (MACHINE_USER, "wrong"): (401, 401),
        (MACHINE_USER, master.registries.keys.machine_password): (200, 401),
        ("bo", PASSWORD): (200, 401),
        ("ada", PASSWORD): (200, 202),
        ("ada", token): (200, 202),
        ("admin", ADMIN_PASSWORD): (200, 202),
    }
    requests = [("GET", "/v2/ada/tool/tags/list"), ("POST", "/v2/ada/tool/blobs/uploads/")]
    assert expected == {
        login: tuple(as_docker_would(master, *request, login) for request in requests)
        for login in expected
    }


def test_a_layer_may_be_larger_than_any_other_request(log_in, pai, push):
    log_in("ada")
    assert push(content=bytes(101 * 2**20)).code == 0
    assert "108.9 MB" in pai("image", "list").out


def test_removing_one_tag_keeps_the_other(log_in, pai, push):
    log_in("ada")
    push("tool:1")
    push("tool:2")
    assert pai("image", "remove", "tool:1").code == 0
    assert list(digests(pai)) == ["pai.internal/ada/tool:2"]
    assert "There is no image pai.internal/ada/tool:1" in pai("image", "remove", "tool:1").err


def test_a_restart_frees_what_no_tag_names(master, log_in, pai, push):
    log_in("ada")
    push(content=NOISE[::-1])
    push()
    kept = digests(pai)
    assert master.stored_bytes() > 2 * len(NOISE)
    master.restart_registry()
    assert len(NOISE) < master.stored_bytes() < 2 * len(NOISE) and digests(pai) == kept
    pai("image", "remove", "tool:1")
    master.restart_registry()
    assert master.stored_bytes() == 0
    assert push().code == 0 and digests(pai) == kept


def test_a_stopped_registry_is_named(master, log_in, push):
    log_in("ada")
    master.registry.close()
    refused = push()
    assert refused.code == 1 and "registry is not running" in refused.err


def test_an_image_for_other_machines_draws_a_warning(log_in, push):
    log_in("ada")
    assert "--platform linux/amd64" in push(architecture="arm64", compress=gzip.compress).err


def test_what_is_no_saved_image_is_refused(log_in, pai, tmp_path):
    log_in("ada")
    good = saved_image(["tool:1"], {"a": NOISE})
    files = {
        b"": "not a tar archive",
        b"FROM scratch\n": "not a tar archive",
        good[: len(good) // 2]: "cut short",
        gzip.compress(good)[:1_000_000]: "cut short",
        good.replace(NOISE[:9], bytes(9)): "damaged",
        tar_of({"bin/sh": b""}): "no saved image",
        tar_of({"manifest.json": b"[]"}): "holds no image",
        saved_image(None, {"a": b""}): "has no name",
    }
    for content, words in files.items():
        (tmp_path / "file").write_bytes(content)
        refused = pai("image", "push", tmp_path / "file")
        assert refused.code == 1 and words in refused.err, refused.err
    assert "not an image's name" in pai("image", "push", tmp_path / "file", "Tool").err
    assert "not a tag in" in pai("image", "push", tmp_path / "file", "ghcr.io/a/b").err
    assert digests(pai) == {}


@pytest.mark.skipif(not shutil.which("buildah"), reason="buildah is not installed")
def test_another_tool_pushes_and_saves(master, log_in, pai, tmp_path):
    def buildah(*arguments):
        storage = ["--storage-driver=vfs", f"--root={tmp_path}/b", f"--runroot={tmp_path}/r"]
        subprocess.run(["buildah", *storage, *map(str, arguments)], check=True, capture_output=True)

    log_in("ada")
    (tmp_path / "file").write_text("content")
    buildah("from", "--name=draft", "scratch")
    buildah("copy", "draft", tmp_path / "file", "/file")
    buildah("commit", "draft", "tool")
    remote = f"docker://{master.url.removeprefix('http://')}/ada/direct"
    buildah("push", "--tls-verify=false", f"--creds=ada:{PASSWORD}", "tool", remote)
    buildah("push", "tool", f"docker-archive:{tmp_path}/saved.tar:tool:2")
    assert pai("image", "push", tmp_path / "saved.tar").code == 0
    assert list(digests(pai)) == ["pai.internal/ada/direct:latest", "pai.internal/ada/tool:2"]
