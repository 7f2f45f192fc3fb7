"""The dev-box in the lab, which has no internet: a base image, mirrors, and commands to type."""

import io
import shutil
import subprocess
import sys
import tarfile
from collections import Counter
from contextlib import closing, contextmanager

from pai_management.bundle.conda import pin_conda_package
from pai_management.bundle.debian_layers import DEBIAN_RELEASE, PYTHON
from pai_management.bundle.mirrors import debian_mirror
from pai_management.local_files import cache_folder
from tests.support.bundles import new_workshop, real_bundle
from tests.support.examples import commands_in
from tests.support.file_server import serving
from tests.support.installs import PROJECT, UV

MANUAL = PROJECT / "docs/dev-box.md"


def use_hadoop(type_in, workers):
    """Types the manual's lines, in the project's root."""
    *_, report, nodes = map(type_in, commands_in(MANUAL)[3])
    assert f"Live datanodes ({workers})" in report
    assert f"Total Nodes:{workers}" in nodes
    type_in("hadoop fs -cat manual/dev-box.md | cmp - docs/dev-box.md")


def use_spark(type_in):
    [line] = commands_in(MANUAL)[4]
    word, count = Counter(MANUAL.read_text().split()).most_common(1)[0]
    assert f" {count} {word}" in type_in(line)


def stock_mirrors(folder):
    """Fetches a bare Debian root, and the packages that the Dockerfile adds to it."""
    _stock_debian(folder / "debian", folder / "base.tar")
    _stock_wheels(folder / "wheels")
    _stock_kubectl(folder / "conda-forge")
    return folder


@contextmanager
def base_image_with_mirrors(folder, address):
    """Yields that root as a tar file whose apt, pip and conda use a server at `address`.

    The server hands out what was stocked, and passes no request on: the lab stays a dead end.
    """
    base = folder / "base.tar"
    with serving(folder, address=address) as server:
        url = server.url
        settings = {
            "etc/apt/sources.list": f"deb [trusted=yes] {url}/debian ./",
            "etc/pip.conf": f"[global]\nno-index = yes\nfind-links = {url}/wheels/index.html\n"
            f"trusted-host = {address}",
            "etc/conda/.condarc": f"channel_alias: {url}",
        }
        subprocess.run(["tar", "--delete", "-f", base, "./etc/apt/sources.list"], check=True)
        with tarfile.open(base, "a") as archive:
            for path, text in settings.items():
                header = tarfile.TarInfo(f"./{path}")
                header.size = len(text)
                archive.addfile(header, io.BytesIO(text.encode()))
        yield base


def _stock_debian(folder, base):
    folder.mkdir()
    packages = " ".join((PROJECT / "dev-box/debian-packages.txt").read_text().split())
    hooks = (
        f'chroot "$1" apt-get install -qy --download-only --no-install-recommends {packages}',
        f"sync-out /var/cache/apt/archives {folder}",
    )
    # However the test ends, the build's processes and mounts end with it.
    contained = (
        "setpriv",
        "--pdeathsig",
        "KILL",
        "unshare",
        "--pid",
        "--kill-child",
        "--mount-proc",
    )
    command = [*contained, "mmdebstrap", "--quiet", "--mode=root", "--variant=minbase"]
    command += [f"--customize-hook={hook}" for hook in hooks]
    source = f"deb {debian_mirror(security=False).url} {DEBIAN_RELEASE} main"
    subprocess.run([*command, DEBIAN_RELEASE, base, source], stdin=subprocess.DEVNULL, check=True)
    listing = subprocess.check_output(["apt-ftparchive", "packages", "."], cwd=folder)
    (folder / "Packages").write_bytes(listing)


def _stock_wheels(folder):
    folder.mkdir()
    version = PYTHON.removeprefix("python")
    export = [UV, "export", "--frozen", "--no-dev", "--no-emit-project"]
    locked = subprocess.check_output(export, cwd=PROJECT)
    # pip would read the requirements' markers for this Python, not for the image's.
    select = [UV, "pip", "compile", "--no-python-downloads", "--no-deps", "-"]
    select += [f"--python-version={version}"]
    (folder / "locked.txt").write_bytes(subprocess.check_output(select, input=locked))
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
    download += [f"--python-version={version}"]
    for wanted in (["--no-deps", "-r", "locked.txt"], ["uv", "hatchling", "editables"]):
        subprocess.run([*download, *wanted], cwd=folder, check=True)
    links = (f'<a href="{wheel.name}">{wheel.name}</a>' for wheel in folder.glob("*.whl"))
    (folder / "index.html").write_text("<!DOCTYPE html>\n" + "\n".join(links))


def _stock_kubectl(folder):
    version = real_bundle().kubernetes_version
    with closing(new_workshop(cache_folder() / "bundle")) as workshop:
        package = pin_conda_package(workshop, "kubernetes-client", version)
        [archive] = workshop.fetch("kubectl", [package])
    (folder / package.path).parent.mkdir(parents=True)
    shutil.copyfile(archive.path, folder / package.path)
