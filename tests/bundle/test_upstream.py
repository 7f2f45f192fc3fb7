"""Against a real local registry, and a file server laid out like the official download sites."""

import base64
import gzip
import hashlib
import json
import subprocess
import time
from dataclasses import replace

import bcrypt
import jwt
import pytest

from pai_management.bundle import BundleRequest, build_bundle
from pai_management.bundle.lock_file import read_lock_file
from pai_management.bundle.registry import KUBERNETES_REGISTRY, pull_image
from pai_management.config import BundleSettings
from pai_management.machine_paths import JOB_RUNTIME
from pai_management.progress import Progress
from tests.support.bundles import new_workshop, problems_of
from tests.support.registry import running_registry, tar_of
from tests.support.sshd import free_port

PROGRAMS = ("apiserver", "controller-manager", "scheduler", "proxy")
IMAGES = {
    **{f"kube-{name}": "v1.34.11" for name in PROGRAMS},
    "etcd": "3.6.5-0",
    "pause": "3.10.1",
    "coredns/coredns": "v1.12.1",
    "flannel-io/flannel": "v0.28.9",
    "flannel-io/flannel-cni-plugin": "v1.9.1-flannel3",
}
KUBERNETES = "dl.k8s.io/release/v1.34.11/bin/linux/amd64"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as registry:
        for path, tag in IMAGES.items():
            registry.push(f"mirror/{path}", tag)
        yield registry


@pytest.fixture
def request_(registry, web, tmp_path, use_new_cache, no_registries):
    def publish(path, content, checksums, form):
        web.put(path, content)
        line = form.format(hashlib.sha256(content).hexdigest(), path.rpartition("/")[2])
        web.put(checksums.format(path), line.encode())

    for name in ("kubeadm", "kubelet", "kubectl"):
        publish(f"{KUBERNETES}/{name}", name.encode(), "{}.sha256", "{}")
    release = "github.com/{}/releases/download/v{}".format
    programs = ("containerd", "containerd-shim-runc-v2", "containerd-stress", "ctr")
    publish(
        release("containerd/containerd", "2.3.4/containerd-static-2.3.4-linux-amd64.tar.gz"),
        gzip.compress(tar_of({f"bin/{name}": name.encode() for name in programs})),
        "{}.sha256sum",
        "{}  {}\n",
    )
    plugins = ("bridge", "dhcp", "host-local", "loopback", "portmap")
    publish(
        release("containernetworking/plugins", "1.9.1/cni-plugins-linux-amd64-v1.9.1.tgz"),
        gzip.compress(tar_of({f"./{name}": name.encode() for name in plugins})),
        "{}.sha256",
        "{}  {}\r\n",
    )
    runc = release("opencontainers/runc", "1.4.3")
    signed = f"-----BEGIN PGP SIGNED MESSAGE-----\n\n{'0' * 64}  runc.arm64\n{{}}  {{}}\n"
    publish(f"{runc}/runc.amd64", b"runc", f"{runc}/runc.sha256sum", signed)

    use_new_cache(warm=True)
    settings = BundleSettings("upstream", None, f"{registry.url}/mirror/", web.url)
    return BundleRequest("amd64", settings, with_flannel=True, folder=tmp_path)


def pull(cache, mirror, path, **options):
    workshop = new_workshop(cache, registry_mirror=mirror, **options)
    return pull_image(workshop, KUBERNETES_REGISTRY, path, "1")


def test_everything_comes_from_the_mirrors_and_is_named_after_them(request_, registry, bundle):
    built = build_bundle(request_, Progress())
    assert {file.destination for file in built.files} == {f.destination for f in bundle.files}
    for file in [file for file in built.files if not file.destination.startswith(JOB_RUNTIME)]:
        assert file.destination.endswith(f"/{file.blob.path.read_text()}")
    assert built.image_repository == f"{registry.host}/mirror"
    pulled = {f"{built.image_repository}/{path}:{tag}" for path, tag in IMAGES.items()}
    pulled = {name.replace("coredns/coredns", "coredns") for name in pulled}
    own = {built.images[name].reference for name in built.images.keys() - IMAGES.keys()} - pulled
    assert {image.reference for image in built.images.values()} == pulled | own
    assert all(name.startswith("paictl.invalid/") for name in own)
    assert built.images["python"].reference == bundle.images["python"].reference
    assert json.loads(built.images["etcd"].config.path.read_text())["architecture"] == "amd64"


def test_flannel_comes_from_the_registry_with_either_source(request_, bundle):
    settings = BundleSettings(registry_mirror=request_.settings.registry_mirror)
    built = build_bundle(BundleRequest("amd64", settings, with_flannel=True), Progress())
    assert built.images.keys() - bundle.images.keys() == {"flannel", "flannel-cni-plugin"}


def test_grafana_comes_only_when_wanted_and_only_with_this_source(request_, registry):
    registry.push("mirror/grafana/grafana", "12.1.1")
    wanted = replace(request_, with_flannel=False, optional_images=frozenset({"grafana"}))
    image = build_bundle(wanted, Progress()).images["grafana"]
    assert image.reference == f"{registry.host}/mirror/grafana/grafana:12.1.1"
    assert "grafana" not in build_bundle(request_, Progress()).images
    from_packages = replace(wanted, settings=BundleSettings(), folder=None)
    assert "grafana" not in build_bundle(from_packages, Progress()).images


def test_the_lock_holds_when_a_tag_or_a_file_changes(request_, registry, web, use_new_cache):
    first = build_bundle(request_, Progress())
    assert "127.0.0.1" not in (request_.folder / "bundle-lock.json").read_text()
    registry.push("mirror/etcd", "3.6.5-0", note="retagged")
    use_new_cache(warm=True)
    again = build_bundle(request_, Progress())
    assert again.images["etcd"].manifest.digest == first.images["etcd"].manifest.digest

    web.put(f"{KUBERNETES}/kubelet", b"other")
    web.put(f"{KUBERNETES}/kubelet.sha256", hashlib.sha256(b"other").hexdigest().encode())
    use_new_cache(warm=True)
    [problem] = problems_of(build_bundle, request_, Progress())
    assert "kubelet is not the file that was expected" in problem.cause


def test_it_crosses_an_air_gap_beside_another_sources_lock(request_, web, use_new_cache, tmp_path):
    build_bundle(request_, Progress(), output=tmp_path / "file")
    (tmp_path / "bundle-lock.json").unlink()
    build_bundle(BundleRequest("amd64", folder=tmp_path), Progress())
    use_new_cache(warm=False)
    web.requests.clear()
    assert "flannel" in build_bundle(request_, Progress(), file=tmp_path / "file").images
    assert web.requests == []
    assert read_lock_file(tmp_path).keys() == {"packages/amd64", "upstream/amd64"}
    (tmp_path / "file").unlink()


def test_a_failed_pull_names_the_image(registry, tmp_path):
    for mirror in (registry.url, f"http://127.0.0.1:{free_port()}"):
        [problem] = problems_of(pull, tmp_path, mirror, "absent")
        assert f"Cannot pull {mirror.removeprefix('http://')}/absent:1" in problem.cause
        assert "registry-mirror" in problem.fix


def test_a_web_page_is_not_a_registry(web, tmp_path):
    web.put("v2/pause/manifests/1", b"<html></html>")
    [problem] = problems_of(pull, tmp_path, web.url, "pause")
    assert "not an image manifest" in problem.cause


def test_each_architecture_gets_its_own_image_or_a_refusal(registry, tmp_path):
    digests = registry.push("both", "1")
    for name, digest in digests.items():
        assert pull(tmp_path, registry.url, "both", architecture=name).manifest.digest == digest
    for path, architectures in {"single": ["arm64"], "listed": ["arm64", "s390x"]}.items():
        registry.push(path, "1", architectures)
        [problem] = problems_of(pull, tmp_path, registry.url, path)
        assert "arm64" in problem.cause
        assert "not for amd64" in problem.cause


def test_a_bearer_token_is_fetched_when_the_registry_asks(web, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=issuer"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    access = [{"type": "repository", "name": "pause", "actions": ["pull", "push"]}]
    claims = {"iss": "issuer", "aud": "registry", "exp": int(time.time()) + 600, "access": access}
    chain = ["".join(certificate.read_text().splitlines()[1:-1])]
    token = jwt.encode(claims, key.read_text(), "RS256", {"x5c": chain})
    settings = {"realm": f"{web.url}/token", "service": "registry", "issuer": "issuer"}
    auth = {"token": settings | {"rootcertbundle": str(certificate)}}
    with running_registry(tmp_path / "registry", auth, f"Bearer {token}") as registry:
        digests = registry.push("pause", "1")
        [problem] = problems_of(pull, tmp_path / "cache", registry.url, "pause")
        assert "401" in problem.cause
        web.put("token", json.dumps({"token": token}).encode())
        assert pull(tmp_path / "cache", registry.url, "pause").manifest.digest == digests["amd64"]
    assert web.requests[-1][0] == "/token?service=registry&scope=repository%3Apause%3Apull"


def test_a_private_mirror_takes_dockers_saved_login(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    (tmp_path / "users").write_bytes(b"admin:" + bcrypt.hashpw(b"a:b", bcrypt.gensalt(4)))
    auth = {"htpasswd": {"realm": "mirror", "path": str(tmp_path / "users")}}
    login = base64.b64encode(b"admin:a:b").decode()
    with running_registry(tmp_path / "registry", auth, f"Basic {login}") as registry:
        digests = registry.push("pause", "1")
        [problem] = problems_of(pull, tmp_path / "cache", registry.url, "pause")
        assert f"docker login {registry.host}" in problem.fix
        (tmp_path / "config.json").write_text(
            json.dumps({"auths": {registry.host: {"auth": login}}})
        )
        assert pull(tmp_path / "cache", registry.url, "pause").manifest.digest == digests["amd64"]
