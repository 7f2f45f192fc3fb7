"""A stand-in for Docker Hub's Python, with which a Docker that has no network can run pip."""

import re
import subprocess
import sys
from contextlib import closing

import docker

from pai_management.images.building import Cookbook
from pai_management.progress import Progress
from tests.support.bundles import unpack


def import_base_of(dockerfile, root):
    """paictl's `python` image with the wheels that the file installs, named as in its FROM."""
    text = dockerfile.read_text()
    tag, version = re.search(r"FROM python:(([\d.]+)\S*)", text).groups()
    unpack(Cookbook(None).build("python", Progress()).layers, root)
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
    download += [f"--python-version={version}", f"--dest={root}/wheels"]
    subprocess.run([*download, *re.findall(r"\S+==\S+", text)], check=True)
    settings = "ENV PATH=/opt/conda/bin:/usr/bin PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels"
    with (
        closing(docker.from_env(timeout=600)) as engine,
        subprocess.Popen(["tar", "-c", "."], cwd=root, stdout=subprocess.PIPE) as tar,
    ):
        chunks = iter(lambda: tar.stdout.read(2**20), b"")
        engine.api.import_image_from_stream(chunks, "python", tag, changes=[settings])
        engine.images.get(f"python:{tag}")
