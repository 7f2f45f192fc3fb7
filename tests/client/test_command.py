"""The `pai` command against the real REST server and PostgreSQL."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pai_client import connect
from pai_client.cli.watching import _labelled
from pai_client.records import TaskStatus
from pai_platform import self_test
from pai_platform.jobs import Outcome
from pai_platform.settings import Settings
from tests.client.helpers import USER, run_next_job
from tests.support.api_server import PASSWORD, ServerProcess
from tests.support.postgres import free_port
from tests.support.stored_jobs import StoredJob, add_machine, v1_job, v2_job

EXAMPLES = Path(__file__).parents[2] / "examples"
COMMAND = [sys.executable, "-c", "from pai_client.cli.main import main; main()"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "my project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def machine(api, tmp_path):
    """Runs the next job that is submitted."""
    with ThreadPoolExecutor() as pool:
        yield pool.submit(run_next_job, api, USER, tmp_path / "task")


def submit(pai, job):
    ran = pai("job", "submit", "-", stdin=json.dumps(job))
    assert ran.code == 0, ran.err


def test_help_loads_nothing_heavy():
    script = (
        "import sys; from pai_client.cli.main import pai; pai(['--help'], standalone_mode=False);"
        "print(*{'httpx', 'rich', 'pydantic', 'yaml'} & set(sys.modules), file=sys.stderr)"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "login" in ran.stdout
    assert ran.stderr.strip() == ""


def test_validate_needs_no_server(pai):
    assert "2 tasks and 0 GPUs" in pai("job", "validate", EXAMPLES / "hello.yaml").out
    job = v2_job(parameters={"lr": 0.1}, secrets={"key": "hunter2"})
    job["taskRoles"]["worker"]["commands"] = ["run <% $parameters.lr %> <% $secrets.key %>"]
    ran = pai("job", "validate", "--json", "-", stdin=json.dumps(job))
    assert "run 0.1 <% $secrets.key %>" in json.loads(ran.out)["roles"][0]["script"]
    assert "hunter2" not in ran.out + ran.err


def test_validate_gives_the_faults(pai, tmp_path):
    file = tmp_path / "job.yaml"
    file.write_text((EXAMPLES / "hello.yaml").read_text().replace("instances", "instance"))
    ran = pai("job", "validate", file)
    assert (ran.code, ran.out) == (1, "")
    assert f"{file}:17" in ran.err
    assert "Did you mean `instances`?" in ran.err
    assert "No such file" in pai("job", "validate", tmp_path / "absent").err


def test_with_no_login_the_way_in_is_named(api, pai):
    assert "pai login -m" in pai("job", "list").err
    assert "pai login" in pai("-m", api.url, "job", "list").err
    assert "does not answer" in pai("job", "list", "-m", f"127.0.0.1:{free_port()}").err


def test_a_login_is_private_and_ends_on_the_server_too(api, pai, home):
    assert pai("login", "-m", api.url, "-u", USER, stdin="wrong password\n").code == 1
    assert pai("login", "-m", api.url, "-u", USER, stdin=f"{PASSWORD}\r\n").code == 0
    file = home / ".config/pai/logins.json"
    assert file.stat().st_mode & 0o777 == 0o600
    assert PASSWORD not in file.read_text()
    token = json.loads(file.read_text())["by_url"][api.url]["token"]
    assert pai("job", "list").out == "No jobs.\n"

    assert pai("logout").code == 0
    assert token not in file.read_text()
    assert api.with_token(token).get("/api/v2/jobs").status_code == 401


def test_a_token_goes_only_to_its_own_server(api, logged_in):
    ran = logged_in("job", "list", "-m", api.url.replace("127.0.0.1", "localhost"))
    assert ran.code == 1
    assert "pai login" in ran.err


def test_an_application_token_needs_no_login(api, pai, monkeypatch):
    token = api.as_user(USER).post("/api/v2/tokens/application").json()["token"]
    monkeypatch.setenv("PAI_MASTER", api.url)
    monkeypatch.setenv("PAI_TOKEN", f"{token}\n")
    submit(pai, v2_job())
    assert "train" in pai("job", "list").out
    with connect() as client:
        assert client.user() == USER


def test_damaged_logins_are_named(pai, home):
    (home / ".config/pai").mkdir(parents=True)
    (home / ".config/pai/logins.json").write_text("[")
    assert "logins.json: The saved logins are damaged" in pai("job", "list").err


def test_a_generated_certificate_is_trusted_by_its_file(api, settings_values, pai, tmp_path):
    certificate, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=pai -addext"
    names = "subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), names, "-keyout", key, "-out", certificate], check=True)
    tls = {"certificate_file": str(certificate), "key_file": str(key)}
    port = free_port()
    with ServerProcess({**settings_values, "api_port": port, "tls": tls}, tmp_path) as process:
        process.wait_for()
        login = ["login", "-u", USER, "-m"]
        assert "https://" in pai(*login, f"127.0.0.1:{port}", stdin=PASSWORD).err
        login.append(f"https://127.0.0.1:{port}")
        assert "--ca-file" in pai(*login, stdin=PASSWORD).err
        assert pai(*login, "--ca-file", certificate, stdin=PASSWORD).code == 0
        assert pai("job", "list").out == "No jobs.\n"

        values = {**settings_values, "api_url": f"https://localhost:{port}", "tls": tls}
        assert "still WAITING" in self_test.run_once(Settings(**values), job_seconds=0).text


def test_tables_and_json_tell_the_same(api, logged_in):
    pai = logged_in
    submit(pai, v2_job("waits", gpus=2))
    submit(pai, v1_job("fails"))
    StoredJob(api, USER, "waits").wait("The pool is full.", 4)
    StoredJob(api, USER, "fails").start().write(b"[red]oops\n").end(Outcome.FAILED, 3)

    rows = pai("job", "list").out.splitlines()
    assert [row.split()[:2] for row in rows[1:]] == [["fails", "FAILED"], ["waits", "WAITING"]]
    assert rows[2].endswith("Place 4 in the queue. The pool is full.")
    listed = json.loads(pai("job", "list", "--json", "-s", "waiting").out)
    assert [(job["name"], job["queue_position"]) for job in listed] == [("waits", 4)]
    assert "newest 1" in pai("job", "list", "--limit", 1).err

    task_row = pai("job", "status", "fails").out.splitlines()[-1]
    assert task_row.split() == ["worker-0", "FAILED", "node-1", "192.0.2.7", "3"]
    assert json.loads(pai("job", "status", "fails", "--json").out)["tasks"][0]["exit_code"] == 3
    assert pai("job", "logs", "fails").out == "[red]oops\n"
    assert "worker (0 to 0)" in pai("job", "logs", "fails", "--role", "ps").err
    assert pai("job", "wait", "fails").code == 3
    assert pai("usage", "--since", "2020-01-01").out.splitlines()[1].startswith(USER)


def test_one_refusal_does_not_hold_up_the_other_jobs(api, logged_in):
    for name in ("ended", "waits"):
        submit(logged_in, v2_job(name))
    StoredJob(api, USER, "ended").start().end()
    assert "Not confirmed" in logged_in("job", "delete", "ended").err
    ran = logged_in("job", "delete", "--yes", "waits", "absent", "ended")
    assert (ran.code, ran.out, ran.err.count("error:")) == (1, "Deleted ended.\n", 2)
    assert logged_in("job", "stop", "waits").code == 0
    assert api.as_user(USER).get("/api/v2/jobs").json()[0]["executionType"] == "STOP"


def test_several_tasks_lines_are_named(api, logged_in):
    submit(logged_in, v2_job(instances=2))
    StoredJob(api, USER).start().write(b"one\ntwo").end()
    for options in ([], ["-f"]):
        assert logged_in("job", "logs", "train", *options).out == "[worker-0] one\n[worker-0] two\n"
    assert logged_in("job", "logs", "train", "--index", 0).out == "one\ntwo"


def test_a_line_split_between_pieces_is_named_once():
    task = TaskStatus("ps", 1, "RUNNING", None, None, 0, None)
    assert "".join(_labelled(["a", "b\nc", "\n"], task, [task, task])) == "[ps-1] ab\n[ps-1] c\n"


def test_run_uploads_follows_and_exits_as_the_command_did(logged_in, project, machine):
    (project / "train.py").write_text(
        "import json, os, sys\n"
        "print(json.dumps([sys.argv[1:], os.environ['NOTE'], sorted(os.listdir())]))\n"
        "sys.exit(5)\n"
    )
    (project / ".gitignore").write_text(".env\n")
    (project / ".env").write_text("KEY=1")
    arguments = ["a b", "$HOME", "`id`; *", "it's", "", "<% $parameters.x %>", "é\n", "--gpus", " "]
    options = ["--gpus", 2, "--memory", "1.5G", "--time-limit", "1h30m", "-e", "NOTE=$x=0123"]
    ran = logged_in("run", *options, "--", "python", "train.py", *arguments)

    assert json.loads(ran.out) == [arguments, "$x=0123", [".gitignore", "train.py"]]
    assert ran.code == 5
    job = machine.result()
    assert job.name.startswith("my-project-")
    resources = job.roles[0].resources
    assert (resources.gpus, resources.memory_mib, job.time_limit_seconds) == (2, 1536, 5400)


def test_run_refuses_what_could_never_start(api, logged_in, project):
    add_machine(api.database, "largest", gpus=4)
    assert "can never start" in logged_in("run", "--gpus", 8, "true").err
    assert "512M or 16G" in logged_in("run", "--memory", "16", "true").err
    assert "90m" in logged_in("run", "--time-limit", "soon", "true").err
    assert logged_in("job", "list").out == "No jobs.\n"


def test_submit_takes_another_name_and_code(logged_in, project, machine):
    (project / "code").mkdir()
    (project / "code/say.sh").write_text("echo said")
    job = v1_job(codeDir="$PAI_DEFAULT_FS_URI/code", authFile="hdfs://auth")
    job["taskRoles"][0]["command"] = "sh code/say.sh"
    (project / "job.json").write_text(json.dumps(job))
    ran = logged_in("job", "submit", "job.json", "--name", "007", "--code", ".", "--follow")
    assert (ran.code, ran.out, machine.result().name) == (0, "said\n", "007")
    assert "job.json:1: `authFile`" in ran.err
    assert "codeDir" not in ran.err


def test_ctrl_c_leaves_the_job_running(api, logged_in):
    submit(logged_in, v2_job())
    StoredJob(api, USER).start().write(b"going\n")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*COMMAND, "job", "logs", "-f", "train"],
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as process:
        assert process.stdout.readline() == "going\n"
        process.send_signal(signal.SIGINT)
        assert "The job goes on" in process.communicate()[1]
    assert process.returncode == 130
    assert "RUNNING" in logged_in("job", "status", "train").out
