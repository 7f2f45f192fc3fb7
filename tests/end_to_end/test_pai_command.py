"""A researcher's `pai`, against the platform on the lab."""

import json
import re
import secrets
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.admin import eventually

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(1800)]

EXAMPLES = Path(__file__).parents[2] / "examples"
PAI = Path(sys.executable).with_name("pai")


@pytest.fixture
def name(admin):
    """For one job, which is erased afterwards."""
    name = f"pai-command-{secrets.token_hex(3)}"
    yield name
    with admin.client() as client:
        for job in client.jobs(keyword=name):
            client.stop(job.id)
            client.wait(job.id, timeout=120)
            client.delete(job.id)


@pytest.fixture
def pai(admin, tmp_path):
    """Logged in, and run in the folder `pai.project`."""
    researcher = replace(admin, home=tmp_path)

    def pai(*arguments, **options):
        # A saved login lies under XDG_CONFIG_HOME if that is set, and else under the home.
        return researcher.run(
            "env", "-u", "XDG_CONFIG_HOME", "-C", pai.project, PAI, *arguments, **options
        )

    pai.project = tmp_path / "project"
    pai.project.mkdir()
    pai("login", "-m", admin.api_url, "-u", "admin", stdin=admin.password)
    return pai


def test_the_two_tasks_of_the_example_hear_each_other(pai, name):
    output = pai("job", "submit", EXAMPLES / "hello.yaml", "--name", name, "--follow").stdout
    tasks = json.loads(pai("job", "status", name, "--json").stdout)["tasks"]
    for listener, speaker in ((0, 1), (1, 0)):
        heard = f"Hello from task {speaker} at {tasks[speaker]['address']}!"
        assert f"[hello-{listener}] Task {listener} heard: {heard}" in output


def test_the_v1_example_runs(pai, name):
    pai("job", "submit", EXAMPLES / "hello-v1.json", "--name", name)
    assert "succeeded" in pai("job", "wait", name).stdout
    estimates = re.findall(r"pi is about (\S+)", pai("job", "logs", name).stdout)
    assert list(map(float, estimates)) == pytest.approx([3.14, 3.14], abs=0.05)


def test_run_brings_the_folder_the_arguments_and_the_exit_code(pai, name):
    (pai.project / "train.py").write_text("import sys; print(sys.argv[1:]); sys.exit(5)")
    arguments = ["a b", "$HOME", "it's", "<% $secrets.x %>", "é"]
    options = ["--name", name, "--memory", "256M"]
    ran = pai("run", *options, "--", "python", "train.py", *arguments, check=False)
    assert str(arguments) in ran.stdout
    assert ran.returncode == 5


def test_a_secret_reaches_its_task_and_is_hidden_from_the_rest(pai, admin, name):
    secret = secrets.token_hex(8)
    text = (EXAMPLES / "hello.yaml").read_text().replace("parameters", "secrets")
    text = text.replace("greeting: Hello", f"greeting: '{secret}'")
    pai("job", "submit", "-", "--name", name, stdin=text)
    eventually(lambda: secret in pai("job", "logs", name).stdout)
    assert secret not in pai("job", "status", name, "--json").stdout
    assert secret not in admin.kubectl("get", "pods,configmaps", "-n", "pai-jobs", "-o", "yaml")


def test_a_job_is_stopped_and_its_log_kept(pai, name):
    pai("run", "-d", "-n", name, "--memory", "128M", "--", "sh", "-c", "echo begun; sleep 900")
    eventually(lambda: "begun" in pai("job", "logs", name).stdout)
    pai("job", "stop", name)
    assert "was stopped" in pai("job", "wait", name, check=False).stdout
    assert "begun" in pai("job", "logs", name).stdout
