"""Recipes and settings. The long tests build the ready images from the real package registries."""

import json
import shutil
import subprocess

import pytest

from pai_client.images.archives import read_archive
from pai_management.bundle.lock_file import LOCK_FILE_NAME
from pai_management.images import Cookbook
from pai_management.progress import Progress
from tests.support.admin import Admin
from tests.support.bundles import Recorder, problems_of, unpack
from tests.support.services import make_configuration
from tests.support.sshd import free_port


def cookbook(folder, sections=None, **recipes):
    (folder / "images").mkdir(exist_ok=True)
    for name, text in recipes.items():
        (folder / "images" / f"{name}.yaml").write_text(text)
    return Cookbook(make_configuration(folder, sections))


def run_in(image, root, *command):
    """With the image's own variables, no network, and no rights on this host."""
    unpack(image.layers, root)
    variables = json.loads(image.config.path.read_bytes())["config"]["Env"]
    enter = 'mount -t proc proc proc; mount --rbind /dev dev; exec chroot . env -i "$@"'
    isolated = ["unshare", "--map-root-user", "--mount", "--pid", "--net", "--fork"]
    try:
        arguments = [*isolated, "sh", "-ec", enter, "sh", *variables, *command]
        return subprocess.run(arguments, cwd=root, check=True, stdout=subprocess.PIPE).stdout
    finally:
        shutil.rmtree(root)


def test_an_admins_recipe_inherits_and_has_cuda_variants(tmp_path):
    own = "extends: pytorch\nconda-packages: [scipy]\nenvironment: {A: 012}"
    recipes = cookbook(tmp_path, {"images": {"cuda-versions": [12.9]}}, lab=own).for_jobs
    assert {"jupyterlab>=4", "pytorch-cpu", "scipy"} <= set(recipes["lab"].conda_packages)
    variant = recipes["lab-cuda12.9"]
    added = set(variant.conda_packages) - set(recipes["lab"].conda_packages)
    assert added == {"pytorch-gpu", "cuda-version=12.9"} and variant.environment == {"A": "012"}
    assert "pytorch-cpu" not in variant.conda_packages and "jupyter-cuda12.9" not in recipes


@pytest.mark.parametrize(
    ("recipes", "words"),
    [
        ({"lab": "extends: nothing"}, "cannot extend nothing"),
        ({"a": "extends: b", "b": "extends: a"}, "cannot extend a"),
        ({"lab": "conda-packages: [--channel=other]"}, "not a conda package"),
        ({"lab": "conda-package: [scipy]"}, "conda-packages"),
        ({"Lab": "extends: python"}, "cannot be named"),
    ],
)
def test_a_bad_recipe_is_refused_with_its_file(tmp_path, recipes, words):
    [problem] = problems_of(cookbook, tmp_path, **recipes)
    assert words in problem.cause + problem.fix and "/images/" in problem.where


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ({"upstreams": {"https://docker.io": {}}}, "not a registry's name"),
        ({"upstreams": {"../etc": {}}}, "not a registry's name"),
        ({"upstreams": {"pai.internal": {}}}, "own registry"),
        ({"upstreams": {"docker.io": {"password": "hunter22"}}}, "go together"),
        ({"upstreams": {"docker.io": {"mirrors": "mirror.invalid"}}}, "not a web address"),
        ({"port": 9186}, "rest-server uses it"),
    ],
)
def test_bad_registry_settings_are_refused(tmp_path, section, words):
    [problem] = problems_of(make_configuration, tmp_path, {"registry": section})
    assert words in problem.cause and "hunter22" not in repr(problem)
    assert "services-configuration.yaml:" in problem.where


def test_the_commands_that_need_no_cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{free_port()}")
    admin = Admin(tmp_path, tmp_path)
    (tmp_path / "Dockerfile").write_text("FROM scratch\n")

    def image(*arguments):
        return admin.run(*admin.program, "image", *arguments, check=False).stdout

    assert "JupyterLab" in image("list", "-n", "jupyter", "registry")
    assert "registry is built" in image("build", "-n", "registry", "-o", "saved.tar")
    with (tmp_path / "saved.tar").open("rb") as file:
        [saved] = read_archive(file, "saved.tar", tmp_path, lambda _: None)
    assert saved.names == ("pai.internal/registry:latest",)
    assert b"distribution" in run_in(saved, tmp_path / "root", "docker-registry", "--version")
    assert "Did you mean jupyter?" in image("build", "-n", "jupiter")
    assert "Docker does not answer" in image("build", "-n", "tool", "-f", "Dockerfile")


@pytest.mark.long
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("python", "import pip, ssl; print(6 * 7)"),
        ("jupyter", "import ipykernel, jupyterlab, tensorboard.default; print(6 * 7)"),
        ("pytorch", "import torch; print(int(torch.ones(6) @ torch.full([6], 7.0)))"),
        ("tensorflow", "import tensorflow as tf; print(int(tf.reduce_sum(tf.ones([6, 7]))))"),
    ],
)
def test_a_ready_image_runs(tmp_path, name, line):
    image = cookbook(tmp_path).build(name, Progress())
    assert run_in(image, tmp_path / "root", "python", "-c", line) == b"42\n"
    assert f"image {name}/amd64" in json.loads((tmp_path / LOCK_FILE_NAME).read_text())["bundles"]
    again = Recorder()
    assert cookbook(tmp_path).build(name, again) == image and again.steps == []


@pytest.mark.long
def test_a_package_that_conda_forge_lacks_is_named(tmp_path):
    book = cookbook(tmp_path, lab="conda-packages: [python=0.1]")
    [problem] = problems_of(book.build, "lab", Progress())
    assert problem.where.endswith("lab.yaml") and "python =0.1" in problem.detail
