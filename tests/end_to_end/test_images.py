"""Users' images on the lab: from Docker, from archives and from a second registry, to jobs."""

import base64
import json
import random
import secrets
import select
import shutil
import socket
import socketserver
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import bcrypt
import httpx
import pytest
import yaml
from docker import from_env

from pai_client.images.archives import read_archive
from pai_client.images.registry import Registry
from pai_formats.images import ImageName
from tests.support.admin import eventually
from tests.support.images import busybox, docker_in_lab, saved_image, write_dockerfile
from tests.support.registry import running_registry
from tests.support.services import copy_of
from tests.support.sshd import free_port

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(900)]

PAI = Path(sys.executable).with_name("pai")


@pytest.fixture(scope="module")
def docker(lab):
    with docker_in_lab(lab):
        yield


@pytest.fixture
def name():
    return f"tool-{secrets.token_hex(3)}"


@pytest.fixture
def jobs(admin):
    with admin.client() as client:
        jobs = Jobs(client)
        yield jobs
        for job in jobs.submitted:
            client.stop(job)
        for job in jobs.submitted:
            client.wait(job, timeout=120)
            client.delete(job)


class Jobs:
    def __init__(self, client):
        self.client, self.submitted = client, []

    def submit(self, image):
        size = {"cpu": 1, "memoryMB": 64, "gpu": 0}
        role = {"dockerImage": "it", "resourcePerInstance": size}
        job = {
            "protocolVersion": 2,
            "name": f"images-{secrets.token_hex(3)}",
            "type": "job",
            "prerequisites": [{"name": "it", "type": "dockerimage", "uri": image}],
            "taskRoles": {"main": role | {"commands": ["read -r word </greeting; echo $word"]}},
        }
        self.submitted.append(self.client.submit(json.dumps(job)).id)
        return self.submitted[-1]

    def greeting_of(self, image):
        status = self.client.wait(self.submit(image), timeout=300)
        assert status.state == "SUCCEEDED", status.reason
        return self.client.logs(status.id).strip()


def tiny_image(names, greeting, **more):
    files = {"bin/sh": busybox().read_bytes(), "greeting": f"{greeting}\n".encode()}
    return saved_image(names, files | more)


def listed(admin, image):
    rows = json.loads(admin.paictl("image", "list", "--json", "-n", image).stdout)
    return [(row["in_registry"], row["workers"]) for row in rows]


def test_a_dockerfile_is_built_pushed_and_run(admin, docker, jobs, name, tmp_path):
    image = f"pai.internal/{name}"
    dockerfile = write_dockerfile(tmp_path, "first")
    admin.paictl("image", "build", "-n", name, "-f", dockerfile)
    admin.paictl("image", "push", "-n", name, "--prepull")
    assert listed(admin, image) == [(True, 2)]
    assert jobs.greeting_of(image) == "first"

    # Every worker holds the old one, and must not take it for the new.
    admin.paictl("image", "push", "-n", name, "-f", write_dockerfile(tmp_path, "second"))
    assert jobs.greeting_of(image) == "second"

    admin.paictl("image", "remove", "-n", image)
    assert listed(admin, image) == []
    assert "cannot be pulled" in admin.paictl("image", "prepull", "-n", image, check=False).stdout

    write_dockerfile(tmp_path, "the last words; exit 3")
    failed = admin.paictl("image", "build", "-n", name, "-f", dockerfile, check=False)
    assert failed.returncode == 1 and "| the last words" in failed.stdout


def test_a_student_pushes_an_image_and_runs_it(admin, docker, jobs, name, tmp_path):
    student, users = replace(admin, home=tmp_path), f"{admin.api_url}/api/v2/users"
    token = jobs.client.login("admin", admin.password)

    def pai(*arguments, **options):
        return student.run("env", "-u", "XDG_CONFIG_HOME", PAI, *arguments, **options).stdout

    def docker_push(path):
        target = f"{admin.config.platform_master.address}/{path}"
        with closing(from_env()) as engine:
            engine.api.tag(f"pai.internal/{name}", target)
            return engine.api.push(target, auth_config={"username": name, "password": "a password"})

    source = f"pai.internal/{name}"
    admin.paictl("image", "build", "-n", name, "-f", write_dockerfile(tmp_path, "mine"))
    if not shutil.which("docker"):
        source = tmp_path / "saved.tar"
        source.write_bytes(tiny_image([f"{name}:latest"], "mine"))
    with httpx.Client(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as api:
        api.post(users, json={"username": name, "password": "a password"}).raise_for_status()
        try:
            pai("login", "-m", admin.api_url, "-u", name, stdin="a password")
            image = pai("image", "push", source).strip()
            assert image == f"pai.internal/{name}/{name}:latest"
            assert jobs.greeting_of(image) == "mine"
            assert "error" not in docker_push(f"{name}/direct")
            assert "error" in docker_push(name)
            stored = pai("image", "list").split()
            assert f"pai.internal/{name}/direct:latest" in stored
            assert f"pai.internal/{name}:latest" not in stored
            admin.paictl("image", "remove", "-n", image, f"pai.internal/{name}/direct")
        finally:
            api.delete(f"{users}/{name}")


def test_a_missing_image_is_loaded_as_its_message_suggests(
    admin, lab, docker, jobs, name, tmp_path
):
    image = f"{lab.host_address}:{free_port()}/{name}:1"
    failed = jobs.client.wait(jobs.submit(image), timeout=180)
    assert failed.state == "FAILED" and "paictl image load" in failed.reason

    (tmp_path / "saved.tar").write_bytes(tiny_image([image], "from an archive"))
    admin.paictl("image", "load", tmp_path / "saved.tar")
    assert jobs.greeting_of(image) == "from an archive"

    admin.paictl("image", "build", "-n", name, "-f", write_dockerfile(tmp_path, "from Docker"))
    admin.paictl("image", "load", f"pai.internal/{name}")
    assert listed(admin, f"pai.internal/{name}") == [(True, 2)]
    admin.paictl("image", "remove", "-n", image, f"pai.internal/{name}")


def fill(upstream, path, archive, folder):
    (folder / "archive").write_bytes(archive)
    with (folder / "archive").open("rb") as file:
        [saved] = read_archive(file, "archive", folder, lambda _: None)
    # The client's own header wins over the token.
    login = upstream.client.headers.get("Authorization", "none")
    upstream.client.event_hooks["request"] = [lambda r: r.headers.update({"Authorization": login})]
    Registry(upstream.client, lambda _: "").push(
        ImageName("", path), saved.manifest, [saved.config, *saved.layers], lambda _: None
    )


@contextmanager
def with_upstreams(admin, folder, upstreams):
    changed = copy_of(admin, folder)
    file = changed.folder / "services-configuration.yaml"
    sections = yaml.safe_load(file.read_text()) | {"registry": {"upstreams": upstreams}}
    file.write_text(yaml.safe_dump(sections))
    try:
        changed.paictl("service", "refresh", "-n", "registry", "pylon")
        yield changed
    finally:
        admin.paictl("service", "refresh", "-n", "registry", "pylon")


def test_jobs_use_the_clusters_login_a_mirror_and_a_cache(admin, lab, jobs, name, tmp_path):
    password = 'a "pass" $word'
    (tmp_path / "users").write_bytes(b"lab:" + bcrypt.hashpw(password.encode(), bcrypt.gensalt(4)))
    auth = {"htpasswd": {"realm": "private", "path": str(tmp_path / "users")}}
    login = "Basic " + base64.b64encode(f"lab:{password}".encode()).decode()
    closed = f"http://{lab.host_address}:{free_port()}"
    with (
        running_registry(tmp_path / "private", auth, login, lab.host_address) as private,
        running_registry(tmp_path / "hub", host=lab.host_address) as hub,
    ):
        fill(private, name, tiny_image([], "private"), tmp_path)
        fill(hub, f"library/{name}", tiny_image([], "cached"), tmp_path)
        fill(hub, name, tiny_image([], "mirrored"), tmp_path)
        upstreams = {
            private.host: {"url": private.url, "username": "lab", "password": password},
            "docker.io": {"url": hub.url, "cache": True},
            "mirrored.invalid": {"url": closed, "mirrors": [hub.url]},
        }
        with with_upstreams(admin, tmp_path, upstreams):
            assert jobs.greeting_of(f"{private.host}/{name}") == "private"
            assert jobs.greeting_of(f"mirrored.invalid/{name}") == "mirrored"
            assert jobs.greeting_of(name) == "cached"
            admin.paictl("image", "remove", "-n", name, f"mirrored.invalid/{name}")
            # Only the cache has it now.
            shutil.rmtree(tmp_path / "hub/docker")
            admin.paictl("image", "prepull", "-n", name)
    admin.paictl("image", "remove", "-n", name, f"{private.host}/{name}")


class _SlowLink(socketserver.BaseRequestHandler):
    """Passes requests on, and lets `pace` hold up each piece of an answer."""

    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target) as far:
            passed = 0
            while data := (source := select.select([self.request, far], [], [])[0][0]).recv(8192):
                if source is far:
                    passed += len(data)
                    self.server.pace(passed)
                (self.request if source is far else far).sendall(data)


@contextmanager
def slow_link(registry, pace):
    host, port = registry.host.split(":")
    with socketserver.ThreadingTCPServer((host, 0), _SlowLink) as server:
        server.daemon_threads, server.block_on_close = True, False
        server.target, server.pace = (host, int(port)), pace
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{host}:{server.server_address[1]}"
        server.shutdown()


def test_a_slow_pull_is_waited_for_and_a_stalled_one_is_ended(admin, lab, jobs, name, tmp_path):
    broken = threading.Event()

    def breaks_once_then_crawls(passed):
        if passed > 100_000 and not broken.is_set():
            broken.set()
            raise OSError
        time.sleep(0.25)

    with (
        running_registry(tmp_path / "upstream", host=lab.host_address) as upstream,
        slow_link(upstream, breaks_once_then_crawls) as slow,
        slow_link(upstream, lambda passed: time.sleep(900 * (passed > 100_000))) as stalled,
    ):
        for word in ("slow", "stalled"):
            noise = random.Random(name + word).randbytes(3_000_000)
            fill(upstream, f"{name}/{word}", tiny_image([], word, noise=noise), tmp_path)
        upstreams = {"slow.invalid": {"url": slow}, "stalled.invalid": {"url": stalled}}
        with with_upstreams(admin, tmp_path, upstreams):
            hopeless = jobs.submit(f"stalled.invalid/{name}/stalled")
            started = time.monotonic()
            assert jobs.greeting_of(f"slow.invalid/{name}/slow") == "slow"
            assert broken.is_set() and time.monotonic() - started > 120
            eventually(lambda: "cannot be pulled" in jobs.client.status(hopeless).reason)
    admin.paictl("image", "remove", "-n", f"slow.invalid/{name}/slow")
