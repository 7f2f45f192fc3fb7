"""The real `det`, through the real nginx, against the real REST server."""

import csv
import io
import json
import tarfile
from base64 import b64encode
from contextlib import ExitStack

import pytest
from argon2 import PasswordHasher

from pai_platform import accounts, experiments
from pai_platform.jobs.code import read_code
from pai_platform.store.account_tables import UserRow
from pai_platform.store.artifacts import FolderStore
from pai_platform.store.experiment_tables import ExperimentRow
from tests.services.test_pylon import running_gateway
from tests.support.api_server import PASSWORD
from tests.support.det import Det, digest_of
from tests.support.services import make_configuration, rendered
from tests.support.sshd import free_port
from tests.support.stored_jobs import StoredJob, add_machine, v2_job

EXPERIMENT = """\
name: first, "quoted"
entrypoint: python3 train.py
searcher: {name: single, metric: loss}
"""


@pytest.fixture
def det_of(tmp_path):
    with ExitStack() as stack:

        def make(api, tls=False):
            ports = (api.settings.api_port, free_port())
            gateway = stack.enter_context(running_gateway(tmp_path, *ports, tls=tls))
            return Det(f"127.0.0.1:{gateway.det_port}", tmp_path)

        yield make


@pytest.fixture
def api(start_api):
    api = start_api()
    add_machine(api.database, gpus=2)
    api.as_user("ada")
    return api


def log_in(api, name, password):
    body = {"username": name, "password": digest_of(password), "isHashed": True}
    return api.anonymous.post("/det/api/v1/auth/login", json=body)


def test_a_researchers_day(api, det_of, tmp_path):
    det, code = det_of(api), tmp_path / "code"
    det.login("ada", PASSWORD)

    (code / "model").mkdir(parents=True)
    (code / "experiment.yaml").write_text(EXPERIMENT)
    (code / "model/weights é.bin").write_bytes(bytes(range(256)) * 8000)
    (code / "train.py").touch(0o755)
    (code / "notes.log").touch()
    (code / ".detignore").write_text("*.log\n")
    create = ("experiment", "create", "experiment.yaml", ".")
    created = det.run(*create, cwd=code, DET_MASTER=det.url)
    assert ("Created experiment 1" in created.stdout, created.stderr) == (True, "")

    with api.database.transaction() as session:
        sha256 = session.get(ExperimentRow, 1).code_sha256
    archive = b"".join(read_code(FolderStore(api.settings.artifact_folder), "ada", sha256))
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        assert set(tar.getnames()) == {
            "experiment.yaml",
            "model",
            "model/weights é.bin",
            "train.py",
        }
        assert tar.extractfile("model/weights é.bin").read() == bytes(range(256)) * 8000
        assert tar.getmember("train.py").mode == 0o755

    (row,) = csv.DictReader(io.StringIO(det("experiment", "list", "--csv")))
    shown = [row[key] for key in ("ID", "Owner", "Name", "State", "Resource Pool")]
    assert shown == ["1", "ada", 'first, "quoted"', "ACTIVE", "default"]

    for user in ("ada", "bob"):
        api.as_user(user).post("/api/v2/jobs", json=v2_job(gpus=1)).raise_for_status()
        StoredJob(api, user).start()
    (agent,) = json.loads(det("agent", "list", "--json"))
    assert (agent["id"], agent["num_slots"], agent["num_containers"]) == ("node-1", 2, 2)
    slots = json.loads(det("slot", "list", "--json"))
    assert [(slot["task_name"], slot["type"], slot["device"]) for slot in slots] == [
        ("ada~train", "cuda", "a100"),
        ("NO PERMISSIONS", "cuda", "a100"),
    ]

    refused = det.run("-m", det.url, "notebook", "list")
    assert refused.returncode == 1
    assert "This is not supported" in refused.stderr
    assert "Traceback" not in refused.stderr

    tokens = accounts.tokens.get_all(api.database, api.settings, "ada")
    det("user", "logout")
    assert len(accounts.tokens.get_all(api.database, api.settings, "ada")) == len(tokens) - 1


def test_with_tls_det_is_told_to_use_it(start_api, det_of, tmp_path):
    rendered(make_configuration(tmp_path, {"tls": True}), "pylon")
    certificate = tmp_path / "tls/certificate.pem"
    api = start_api(tls={"certificate_file": certificate, "key_file": tmp_path / "tls/key.pem"})
    api.as_user("ada")
    add_machine(api.database)
    det = det_of(api, tls=True)
    login = {"DET_USER": "ada", "DET_PASS": PASSWORD}
    assert "This master uses TLS" in det.run("-m", det.url, "agent", "list", **login).stderr
    trust = {"DET_MASTER_CERT_FILE": str(certificate), "DET_MASTER_CERT_NAME": "one"}
    listed = det.run("-m", f"https://{det.url}", "agent", "list", **login, **trust)
    assert "node-1" in listed.stdout, listed.stderr


def test_wrong_passwords_count_against_the_limit_of_other_logins(start_api):
    api = start_api(rate_limits={"failed_logins_per_minute": 2})
    api.as_user("ada")
    assert [log_in(api, "ada", "wrong").status_code for _ in range(2)] == [401, 401]
    assert "Too many failed logins" in log_in(api, "ada", PASSWORD).json()["error"]["error"]
    assert api.log_in("ada", PASSWORD).status_code == 429


def test_a_password_from_an_earlier_release_works_after_one_ordinary_login(api):
    with api.database.transaction() as session:
        session.get(UserRow, "ada").password_hash = PasswordHasher().hash(PASSWORD)
    assert "Log in once with `pai login`" in log_in(api, "ada", PASSWORD).text
    assert not api.log_in("ada", "wrong").is_success
    assert api.log_in("ada", PASSWORD).is_success
    assert log_in(api, "ada", PASSWORD).is_success
    assert not api.log_in("ada", digest_of(PASSWORD)).is_success


def file(path, content="aGk="):
    return {"path": path, "type": 48, "content": content}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"config": "name: x\nentrypoint: y\nsearcher: {name: singel}"}, "singel"),
        ({"config": EXPERIMENT + "resources: {resource_pool: A100}"}, "Pool A100 is not found"),
        ({"modelDefinition": [file("../up")]}, "outside the code's folder"),
        ({"modelDefinition": [file("a", "a")]}, "Base64"),
        ({"modelDefinition": [0] * 1_000_001}, "more than 100,000 files"),
        ({"template": "ours"}, "not supported"),
        ({"validateOnly": True}, "not supported"),
    ],
)
def test_a_bad_experiment_is_refused_and_leaves_nothing(api, change, expected):
    good = {"config": EXPERIMENT, "modelDefinition": [file("a", b64encode(b"x").decode())]}
    refusal = api.as_user("ada").post("/det/api/v1/experiments", json=good | change)
    assert expected in refusal.json()["error"]["error"]
    assert not experiments.list_experiments(api.database, experiments.ExperimentQuery())
    assert not list(FolderStore(api.settings.artifact_folder).under("code"))


def test_experiments_come_in_pages_and_only_ones_own(api):
    ada = api.as_user("ada")
    for _ in range(3):
        ada.post("/det/api/v1/experiments", json={"config": EXPERIMENT}).raise_for_status()
    page = ada.get("/det/api/v1/experiments", params={"offset": 1, "limit": 1}).json()
    assert [(each["id"], each["state"]) for each in page["experiments"]] == [(2, "STATE_PAUSED")]
    assert page["pagination"] == {"startIndex": 1, "endIndex": 2, "total": 3}
    bob = api.as_user("bob")
    assert bob.get("/det/api/v1/experiments").json()["experiments"] == []
    assert bob.get("/det/api/v1/experiments?users=ada").status_code == 403
