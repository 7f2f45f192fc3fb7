"""The `pai` package that the portal hands out."""

import html
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pai_client
from pai_platform.portal import client_wheel
from tests.support.api_server import PASSWORD
from tests.support.installs import PROJECT
from tests.support.laptop import Laptop

IMPORT_ALL = """
import importlib, pkgutil, pai_client, pai_formats
for package in pai_client, pai_formats:
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
"""


def commands(page):
    return {key: html.unescape(text) for key, text in re.findall(r'<pre id="(\w+)".*>(.*)<', page)}


def test_a_student_installs_it_and_logs_in_with_the_commands_shown(owner_http, tmp_path):
    shown = commands(owner_http.get("/install").text)
    environment = tmp_path / "environment"
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    install = f". {environment}/bin/activate && {shown['install']} --quiet --no-compile"
    subprocess.run(["sh", "-c", install], cwd=tmp_path, check=True)

    laptop = Laptop(tmp_path / "laptop", PATH=f"{environment}/bin")
    assert "as owner" in laptop.run("/bin/sh", "-c", shown["login"], stdin=PASSWORD.encode()).out
    assert laptop.run("pai", "job", "list").out == "No jobs.\n"
    assert pai_client.VERSION in laptop.run("pai", "--version").out
    laptop.run("python", "-c", IMPORT_ALL)
    installed = {path.name for path in environment.glob("lib/*/site-packages/*")}
    assert not installed & {"pai_management", "pai_platform", "cryptography", "fastapi"}


def test_the_commands_fit_the_way_in(http):
    def behind_gateway(scheme, host):
        return commands(
            http.get("/install", headers={"X-Forwarded-Proto": scheme, "Host": host}).text
        )

    assert behind_gateway("http", "master")["login"] == "pai login -m http://master"
    shown, wheel = behind_gateway("https", "master:8443"), client_wheel.client_wheel()
    assert shown["login"] == "pai login -m https://master:8443/rest-server"
    assert shown["install"] == (
        "pip install --trusted-host master:8443 "
        f'"https://master:8443/install/{wheel.file_name}#sha256={wheel.sha256}"'
    )
    assert http.get("/install/paictl_client-0.0.1-py3-none-any.whl").status_code == 404


def test_the_wheel_agrees_with_the_project():
    project = tomllib.loads(Path(PROJECT, "pyproject.toml").read_text())["project"]
    assert (project["version"], project["requires-python"]) == (
        pai_client.VERSION,
        client_wheel.PYTHON,
    )
    assert set(client_wheel.REQUIREMENTS) < set(project["dependencies"])
