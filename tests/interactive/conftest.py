import os
import shutil
from pathlib import Path

import pytest

from pai_management.config import resolve_certificate
from pai_management.machine_paths import JOB_RUNTIME
from pai_management.progress import Progress
from pai_platform.kube import service_account
from tests.interactive.local_tasks import TOKEN, LocalTask, exec_server
from tests.support.api_server import NO_RATE_LIMITS, plain_settings, serving
from tests.support.bundles import real_bundle, unpack
from tests.support.laptop import Laptop
from tests.support.postgres import database_url  # noqa: F401
from tests.support.services import make_configuration
from tests.support.stored_jobs import v2_job


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    """The bundled image, which has no sshd and no rsync, with the runtime that a pod mounts."""
    if os.geteuid() != 0:
        pytest.skip("namespaces need root")
    bundle = real_bundle()
    root = unpack(bundle.images["python"].layers, tmp_path_factory.mktemp("image"))
    (root / "pai/runtime").mkdir(parents=True)
    for file in bundle.files:
        if file.destination.startswith(JOB_RUNTIME):
            copy = root / "pai/runtime" / Path(file.destination).name
            shutil.copy(file.blob.path, copy).chmod(file.mode)
    return root


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    """A configuration folder with TLS on. Its certificate is good for loopback."""
    folder = tmp_path_factory.mktemp("configuration")
    resolve_certificate(make_configuration(folder, {"tls": True}), Progress())
    return {"certificate_file": folder / "tls/certificate.pem", "key_file": folder / "tls/key.pem"}


@pytest.fixture
def tasks(tls, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(TOKEN)
    shutil.copy(tls["certificate_file"], tmp_path / "ca.crt")
    tasks = {}
    with exec_server(tasks, *tls.values()) as port:
        monkeypatch.setattr(service_account, "FOLDER", tmp_path)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(port))
        yield tasks


@pytest.fixture
def settings():
    return {}


@pytest.fixture
def api(tasks, settings, database_url, tmp_path):  # noqa: F811
    values = plain_settings(database_url, tmp_path, rate_limits=NO_RATE_LIMITS, **settings)
    with serving(values) as api:
        yield api


@pytest.fixture
def owner(api):
    return api.as_user("owner")


@pytest.fixture
def laptop(api, owner, tmp_path):
    token = owner.headers["Authorization"].removeprefix("Bearer ")
    return Laptop(tmp_path / "laptop", PAI_MASTER=api.url, PAI_TOKEN=token)


@pytest.fixture
def start(api, tasks, image, tmp_path):
    """Does the scheduler's and a machine's part for a job of the owner's."""

    def start(name):
        task = LocalTask(api, "owner", name, image, tmp_path / f"task-{name}")
        tasks[task.pod] = task
        task.job.start()  # Last, as a waiting `pai` enters the task the moment that it runs.
        return task

    return start


@pytest.fixture
def task(owner, start):
    """Of the running job `Train`."""
    job = v2_job("Train", extras={"paictl": {"env": {"GREETING": "it's $HOME"}}})
    job["taskRoles"]["worker"]["commands"] = ["exec sleep inf"]
    owner.post("/api/v2/jobs", json=job).raise_for_status()
    return start("Train")
