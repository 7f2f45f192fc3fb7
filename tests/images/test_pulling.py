"""A real containerd, with the settings that `service start` writes, and a second registry."""

import base64
import gzip
import io
import json
import shlex
from collections import defaultdict

import pytest

from pai_client.images.archives import read_archive
from pai_formats.images import ImageName
from pai_management.images.machines import count_holders, load_onto_machines, remove_from_machines
from pai_management.machine_paths import BLOBS, CTR, REGISTRIES
from pai_management.services import Cluster
from tests.support.api_server import ADMIN_PASSWORD
from tests.support.bundles import Recorder, problems_of, real_bundle
from tests.support.containerd import sshd_with_containerd
from tests.support.file_server import serving
from tests.support.images import private_registry, saved_image
from tests.support.registry import running_registry
from tests.support.services import make_configuration
from tests.support.ssh_logins import connected
from tests.support.sshd import free_port

# Never looked up: each test gives it a `url` on loopback.
UPSTREAM = "upstream.invalid"


@pytest.fixture(scope="module")
def machine():
    with sshd_with_containerd(real_bundle()) as sshd, connected(sshd.login("admin")) as connection:
        yield connection


@pytest.fixture
def fleet(machine):
    return defaultdict(lambda: machine)


def pull(machine, master, image):
    """With the login that kubelet would pass on."""
    login = json.loads(master.registries.logins)["auths"].get(image.partition("/")[0])
    user = shlex.quote("--user={username}:{password}".format_map(login)) if login else ""
    script = f"{CTR} content fetch --hosts-dir {REGISTRIES} {user} {image}"
    result = machine.run(script, check=False)
    machine.run(f"{CTR} images remove --sync {image}")
    return result


def tell(master, fleet):
    progress = Recorder()
    master.registries.tell_machines(fleet, progress)
    assert progress.warnings == []


@pytest.mark.parametrize("tls", [False, True])
def test_a_machine_pulls_what_a_user_pushed(start_master, machine, fleet, pai, tmp_path, tls):
    master = start_master(tls=tls)
    trust = ["--ca-file", tmp_path / "tls/certificate.pem"] * tls
    address = f"{master.url}/rest-server"
    pai("login", "-m", address, "-u", "admin", *trust, stdin=ADMIN_PASSWORD)
    (tmp_path / "saved").write_bytes(gzip.compress(saved_image(["tool:1"], {"a": b"1"})))
    name = pai("image", "push", tmp_path / "saved").out.strip()
    tell(master, fleet)
    pulled = pull(machine, master, name)
    assert pulled.exit_code == 0, pulled.stderr
    assert "not found" in pull(machine, master, "pai.internal/admin/tool:2").stderr


def test_a_cache_logs_in_and_outlasts_its_registry(start_master, machine, fleet, tmp_path):
    with (
        serving(tmp_path / "web") as web,
        private_registry(tmp_path / "upstream", web, "team/tool") as upstream,
    ):
        upstream.push("team/tool", "1", ["amd64"])
        login = {"username": "lab", "password": 'a "pass" $word'}
        master = start_master({UPSTREAM: {"url": upstream.url, "cache": True, **login}})
        tell(master, fleet)
        assert pull(machine, master, f"{UPSTREAM}/team/tool:1").exit_code == 0
        logins = {headers["Authorization"] for _, headers in web.requests}
        assert logins == {"Basic " + base64.b64encode(b'lab:a "pass" $word').decode()}
    again = pull(machine, master, f"{UPSTREAM}/team/tool:1")
    assert again.exit_code == 0, again.stderr
    path = f"/registry/cache/{UPSTREAM}/v2/team/tool/manifests/1"
    assert master.api.as_user("ada").get(master.url + path).status_code == 403


def test_a_machine_tries_the_cache_then_each_mirror_then_the_registry(
    start_master, machine, fleet, tmp_path
):
    with running_registry(tmp_path / "a") as mirror, running_registry(tmp_path / "b") as upstream:
        mirror.push("mirrored", "1", ["amd64"])
        upstream.push("rare", "1", ["amd64"])
        mirrors = [f"http://127.0.0.1:{free_port()}", mirror.url]
        master = start_master({UPSTREAM: {"url": upstream.url, "cache": True, "mirrors": mirrors}})
        tell(master, fleet)
        assert pull(machine, master, f"{UPSTREAM}/mirrored:1").exit_code == 0
        master.registry.close()
        assert pull(machine, master, f"{UPSTREAM}/rare:1").exit_code == 0
        assert pull(machine, master, f"{UPSTREAM}/absent:1").exit_code == 1


def test_settings_are_private_and_go_when_they_are_no_longer_listed(start_master, machine, fleet):
    machine.put(f"{REGISTRIES}/by-hand.invalid/hosts.toml", b"", 0o644)
    tell(start_master({f"{UPSTREAM}:5000": {}}), fleet)
    listing = f"cd {REGISTRIES}; stat -c '%n %a' */*"
    assert f"{UPSTREAM}:5000/hosts.toml 600" in machine.run(listing).stdout
    tell(start_master(), fleet)
    assert machine.run(f"ls {REGISTRIES}").stdout.split() == ["by-hand.invalid", "pai.internal"]


def test_a_loaded_image_keeps_its_names_until_they_are_removed(machine, fleet, tmp_path):
    cluster = Cluster(make_configuration(tmp_path), fleet, api=None)
    archive = saved_image(["tool:1", "ghcr.io/team/tool:2"], {"a": b"1"}, {"b": b"2"})
    [saved] = read_archive(io.BytesIO(archive), "archive", tmp_path, lambda _: None)
    first, second = map(ImageName.parse, saved.names)
    load_onto_machines(cluster, saved, [first, second], Recorder())
    assert count_holders(cluster, Recorder()) == {"docker.io/library/tool:1": 1, str(second): 1}
    assert machine.run(f"ls {BLOBS}/sha256").stdout == ""

    assert [remove_from_machines(cluster, first) for _ in range(2)] == [1, 0]
    assert saved.layers[0].digest in machine.run(f"{CTR} content list").stdout
    # kubelet's side of containerd would have added this name.
    machine.run(f"{CTR} images tag {second} {saved.config.digest}")
    assert remove_from_machines(cluster, second) == 1
    assert saved.layers[0].digest not in machine.run(f"{CTR} content list").stdout

    archive = saved_image(["tool:1"], {"a": b"1"}, architecture="arm64")
    [foreign] = read_archive(io.BytesIO(archive), "archive", tmp_path, lambda _: None)
    [problem] = problems_of(load_onto_machines, cluster, foreign, [first], Recorder())
    assert "arm64" in problem.cause
