"""The default bundle, built from the real registries."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pai_formats
from pai_management.bundle import BundleRequest, build_bundle, bytecode
from pai_management.bundle.debian_index import DebianIndex
from pai_management.bundle.debian_layers import DEBIAN_RELEASE
from pai_management.bundle.lock_file import read_lock_file
from pai_management.bundle.recipe_images import image_from_recipe
from pai_management.bundle.recipes import read_recipes
from pai_management.machine_paths import BIN, JOB_RUNTIME
from pai_management.progress import Progress
from tests.support.bundles import Recorder, new_workshop, unpack

# systemd needs libseccomp on every supported system. The rest are parts of glibc.
EVERY_MACHINE_HAS = re.compile(r"lib(c|dl|pthread|resolv|seccomp)\.so\.\d|ld-linux.*")


def run_in(image, root, script):
    """As nobody, with no network, in the image's own files and environment."""
    if os.geteuid() != 0:
        pytest.skip("chroot needs root")
    if not root.exists():
        unpack(image.layers, root)
        (root / "dev/null").touch()
    variables = json.loads(image.config.path.read_text())["config"]["Env"]
    prepare = 'mount --bind /dev/null "$0/dev/null"; exec chroot --userspec=65534:65534 "$0" "$@"'
    command = ["unshare", "--net", "--mount", "sh", "-ec", prepare, root, "env", "-i", *variables]
    return subprocess.check_output(
        [*command, "sh", "-ec", script], text=True, stderr=subprocess.STDOUT
    )


def test_host_programs_run_on_the_oldest_supported_glibc(bundle):
    # The runtime's other files bring their own glibc. tests/interactive runs them.
    tools = re.compile(f"{JOB_RUNTIME}/(?!busybox)")
    programs = [file for file in bundle.files if not tools.match(file.destination)]
    assert len(programs) == 12
    for file in programs:
        facts = subprocess.check_output(["readelf", "-dV", file.blob.path], text=True)
        libraries = re.findall(r"Shared library: \[(.*)\]", facts)
        assert all(map(EVERY_MACHINE_HAS.fullmatch, libraries)), file.destination
        assert all(int(minor) <= 34 for minor in re.findall(r"GLIBC_2\.(\d+)", facts))
        if file.destination.startswith(JOB_RUNTIME):
            assert not libraries, "it runs in users' images, which may have no glibc"


def test_kubeadm_finds_every_image_that_it_asks_for(bundle, tmp_path):
    [blob] = [file.blob for file in bundle.files if file.destination == f"{BIN}/kubeadm"]
    kubeadm = Path(shutil.copy(blob.path, tmp_path / "kubeadm"))
    kubeadm.chmod(0o700)
    settings = {
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "ClusterConfiguration",
        "kubernetesVersion": bundle.kubernetes_version,
        "imageRepository": bundle.image_repository,
        "etcd": {"local": {"imageTag": bundle.etcd_tag}},
        "dns": {"imageTag": bundle.coredns_tag},
    }
    (tmp_path / "settings").write_text(json.dumps(settings))
    command = [kubeadm, "config", "images", "list", "--config", tmp_path / "settings"]
    wanted = subprocess.check_output(command, text=True).split()
    assert len(wanted) == 7
    assert set(wanted) <= {image.reference for image in bundle.images.values()}


@pytest.mark.parametrize(
    ("name", "script", "expected"),
    [
        ("etcd", "etcd --version", "etcd Version: 3.5"),
        ("coredns", "coredns -version", "CoreDNS-1.8.4"),
        ("kube-proxy", "iptables-restore --version; ip6tables --version", "(nf_tables)"),
        ("firewall", "python3 -c 'import pai_platform.firewall.__main__' && nft -v", "nftables"),
        ("nginx", "id nobody; nginx -V", "http_ssl_module"),
        ("postgresql", "id postgres; initdb -D /tmp/data --no-sync", "Success."),
        ("python", "bash -c 'python -c \"print(6 * 7)\" | awk 1' >/tmp/x; cat /tmp/x", "42"),
    ],
)
def test_each_image_runs_its_program(bundle, tmp_path, name, script, expected):
    assert expected in run_in(bundle.images[name], tmp_path / "root", script)


def test_the_platform_imports_whole_and_compiles_only_its_own_code(bundle, tmp_path):
    script = """python3 -vc '
import pkgutil, ssl, importlib, pai_client, pai_formats, pai_platform
assert ssl.create_default_context().get_ca_certs()
for package in (pai_client, pai_formats, pai_platform):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        has_own_image = ".device_plugin." in module.name
        if not (has_own_image or module.name.endswith(("__main__", ".env"))):
            importlib.import_module(module.name)
'"""
    log = run_in(bundle.images["platform"], tmp_path / "root", script)
    compiled = set(re.findall(r"# code object from /usr/.*?3\.13/(?:dist-packages/)?(\w+)", log))
    # Debian's sitecustomize is a link to a few lines in /etc.
    assert compiled == {"pai_client", "pai_formats", "pai_platform", "sitecustomize"}
    assert "fastapi" in log


def test_images_share_their_lower_layers(bundle):
    images = [image for name, image in bundle.images.items() if name != "pause"]
    assert len({image.layers[0] for image in images}) == 1
    python = bundle.images["python"].layers
    assert bundle.images["platform"].layers[: len(python)] == python


def test_an_unchanged_bundle_needs_no_work_and_no_network(use_new_cache, no_registries, tmp_path):
    use_new_cache(warm=True)
    request = BundleRequest("amd64", folder=tmp_path)
    first = build_bundle(request, Progress())
    written = (tmp_path / "bundle-lock.json").stat().st_ino
    progress = Recorder()
    assert build_bundle(request, progress) == first
    assert progress.steps == []
    assert (tmp_path / "bundle-lock.json").stat().st_ino == written


def test_a_changed_line_of_code_makes_one_thin_layer(
    use_new_cache, no_registries, tmp_path, monkeypatch
):
    use_new_cache(warm=True)
    before = build_bundle(BundleRequest("amd64"), Progress())
    copy = shutil.copytree(Path(pai_formats.__file__).parent, tmp_path / "pai_formats")
    (copy / "problems.py").write_text("# changed\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "pai_formats")
    after = build_bundle(BundleRequest("amd64"), Progress())
    platform = after.images["platform"]
    assert platform.reference != before.images["platform"].reference
    new = set(after.blobs) - set(before.blobs)
    assert new == {platform.manifest, platform.config, platform.layers[-1]}
    assert platform.layers[-1].size < 2_000_000


def test_the_lock_file_gives_the_same_image_from_an_empty_cache(bundle, tmp_path):
    build_bundle(BundleRequest("amd64", folder=tmp_path), Progress())
    workshop = new_workshop(tmp_path / "cache", read_lock_file(tmp_path)["packages/amd64"])
    [recipe] = [recipe for recipe in read_recipes(None) if recipe.name == "python"]
    image = image_from_recipe(workshop, DebianIndex(workshop, DEBIAN_RELEASE), recipe)
    assert image.manifest.digest == bundle.images["python"].manifest.digest
    assert not [step for step in workshop.progress.steps if "package lists" in step]


def test_where_its_python_cannot_run_an_image_compiles_into_tmp(
    use_new_cache, tmp_path, monkeypatch
):
    cache = use_new_cache(warm=True)
    monkeypatch.setattr(bytecode, "host_architecture", lambda: "arm64")
    workshop = new_workshop(cache / "bundle")
    monkeypatch.setattr(workshop.store, "remembers", lambda inputs: False)
    [recipe] = [recipe for recipe in read_recipes(None) if recipe.name == "python"]
    image = image_from_recipe(workshop, DebianIndex(workshop, DEBIAN_RELEASE), recipe)
    script = "python -c 'import json'; find /tmp -name 'decoder*.pyc'"
    assert run_in(image, tmp_path / "root", script).startswith("/tmp/pycache/")
