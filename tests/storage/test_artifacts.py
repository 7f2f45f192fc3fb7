"""The artifact store on the S3 of the real SeaweedFS, set up as the configuration says."""

import io
import os
from datetime import timedelta

import pytest

from pai_client import Client
from pai_formats.problems import PaiError
from pai_platform import jobs
from pai_platform.errors import UnavailableError
from pai_platform.jobs.archiving import archive, open_artifacts
from pai_platform.jobs.code import code_key, discard_unused_code, read_code
from pai_platform.settings import Settings
from pai_platform.store import utc_now
from tests.support.admin import eventually
from tests.support.api_server import ADMIN_PASSWORD, plain_settings, serving
from tests.support.postgres import free_port
from tests.support.seaweed import running_engine
from tests.support.services import make_configuration, rendered, secret_files
from tests.support.stored_jobs import StoredJob, v2_job
from tests.support.stored_trials import StoredExperiment

OUTSIDE = {
    "store": "s3",
    "endpoint": "https://s3.example.org/",
    "bucket": "artifacts",
    "access-key": "platform",
    "secret-key": 'a "secret" {{ key }}',
}


def bucket_of(folder, sections, service="rest-server"):
    manifests = rendered(make_configuration(folder, sections), service)
    text = secret_files(manifests, f"{service}-settings")["settings.json"]
    return Settings.model_validate_json(text).artifact_bucket


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    with running_engine(tmp_path_factory.mktemp("engine")) as engine:
        yield engine


@pytest.fixture
def built_in(engine, tmp_path):
    bucket = bucket_of(tmp_path, {"artifacts": {"store": "storage"}})
    endpoint = bucket.endpoint.replace("192.0.2.1", engine.master)
    return bucket.model_copy(update={"endpoint": endpoint})


def store_on(bucket, folder):
    return open_artifacts(Settings(artifact_folder=folder, artifact_bucket=bucket))


def is_up(store):
    try:
        return store.size("absent") is None
    except UnavailableError:
        return False


def test_logs_and_code_move_to_the_bucket_and_read_the_same(built_in, database_url, tmp_path):
    code = os.urandom(11 * 2**20)
    with serving(plain_settings(database_url, tmp_path, artifact_bucket=built_in)) as api:
        store, owner = open_artifacts(api.settings), api.as_user("owner")
        eventually(lambda: is_up(store))
        store.put(code_key("owner", "digest"), io.BytesIO(code))
        for name in ("ended", "running"):
            owner.post("/api/v2/jobs", json=v2_job(name)).raise_for_status()
        StoredJob(api, "owner", "ended").start().write(b"first\n").write(b"last\n").end()
        running = StoredJob(api, "owner", "running").start().write(b"before\n")

        archive(api.database, store)
        running.write(b"after\n")
        on_master = [p.read_bytes() for p in api.settings.artifact_folder.rglob("*") if p.is_file()]
        assert on_master == [b"before\nafter\n"]
        for query, log in {"": "first\nlast\n", "?offset=-5": "last\n", "?offset=99": ""}.items():
            assert owner.get(f"/api/v2/jobs/ended/log{query}").text == log
        assert jobs.has_code(store, "owner", "digest") and not jobs.has_code(store, "x", "digest")
        assert b"".join(read_code(store, "owner", "digest")) == code

        assert len(list(store.under("logs"))) == 2
        owner.delete("/api/v2/jobs/ended").raise_for_status()
        assert len(list(store.under("logs"))) == 1
        with api.database.transaction() as session:
            discard_unused_code(session, store, utc_now() + timedelta(days=8))
        assert not list(store.under("code"))


def test_checkpoints_move_to_the_bucket_and_leave_it_again(built_in, database_url, tmp_path):
    with serving(plain_settings(database_url, tmp_path, artifact_bucket=built_in)) as api:
        experiment = StoredExperiment(api, "admin")
        store, [trial] = experiment.artifacts, experiment.trials
        eventually(lambda: is_up(store))
        trial.save(1, b"older")
        path, files = trial.begin_checkpoint(b"newer")
        archive(api.database, store)
        assert not list(store.local.under("checkpoints"))
        trial.http.put(path, json={"step": 2, "files": files}).raise_for_status()

        assert len(list(store.under("checkpoints"))) == 2
        experiment.tidy_up()
        assert len(list(store.under("checkpoints"))) == 1
        with Client(api.url) as client:
            client.login("admin", ADMIN_PASSWORD)
            [latest] = client.results.checkpoints(trial=trial.id)
            client.results.download(latest.uuid, tmp_path / "latest")
        assert (tmp_path / "latest/model").read_bytes() == b"newer"


def test_an_outside_bucket_that_fails_says_why_and_loses_nothing(built_in, tmp_path):
    def outside(**changes):
        keys = {"endpoint": built_in.endpoint, "secret-key": built_in.secret_key.get_secret_value()}
        section = OUTSIDE | keys | {"prefix": "lab/pai/"} | changes
        return store_on(bucket_of(tmp_path, {"artifacts": section}), tmp_path / "master")

    eventually(lambda: is_up(outside()))
    outside().put("code/one", io.BytesIO(b"content"))
    for changes, message in (
        ({"secret-key": "wrong"}, "answers SignatureDoesNotMatch"),
        ({"endpoint": f"http://127.0.0.1:{free_port()}"}, "cannot be reached"),
    ):
        with pytest.raises(UnavailableError, match=message):
            outside(**changes).move_to_bucket("code/one")
        assert outside(**changes).read("code/one", 0, 99) == b"content"
    outside().move_to_bucket("code/one")
    assert [found.key for found in outside().under("code")] == ["code/one"]
    assert store_on(built_in, tmp_path / "other").read("lab/pai/code/one", 1, 3) == b"ont"


def test_only_the_rest_server_gets_the_key(tmp_path):
    bucket = bucket_of(tmp_path, {"artifacts": OUTSIDE})
    assert bucket.secret_key.get_secret_value() == OUTSIDE["secret-key"]
    assert bucket_of(tmp_path, {"artifacts": OUTSIDE}, "webportal") is None
    assert bucket_of(tmp_path, {}) is None
    assert "{{ key }}" not in repr(make_configuration(tmp_path, {"artifacts": OUTSIDE}))


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"artifacts": {"store": "s3", "bucket": "b"}}, "needs `endpoint`, `access-key`"),
        ({"artifacts": {"bucket": "b"}}, "only `store: s3` takes other keys"),
        ({"artifacts": OUTSIDE | {"endpoint": "s3.example.org"}}, "not the address of an S3"),
        (
            {"artifacts": {"store": "storage"}, "storage": {"existing": {"host-path": "/mnt/x"}}},
            "has no S3",
        ),
    ],
)
def test_a_faulty_section_is_refused(tmp_path, sections, message):
    with pytest.raises(PaiError, match=message):
        make_configuration(tmp_path, sections)
