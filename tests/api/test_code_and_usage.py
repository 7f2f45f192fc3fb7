import csv
import hashlib
import io
import tarfile
from datetime import timedelta

from pytest import approx

from pai_platform.store import utc_now
from tests.support.stored_jobs import StoredJob, add_machine, v2_job

JOBS = "/api/v2/jobs"


def archive_of(name, content):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=0) as archive:
        member = tarfile.TarInfo(name)
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return packed.getvalue(), hashlib.sha256(packed.getvalue()).hexdigest()


def test_uploaded_code_is_for_its_owners_jobs_only(api, owner):
    archive, sha256 = archive_of("train.py", b"#" * 3_000_000)
    path, job = f"/api/v2/code/{sha256}", v2_job(extras={"paictl": {"code": sha256}})
    assert owner.head(path).status_code == 404
    assert owner.put(path, content=archive).status_code == 201
    assert owner.head(path).status_code == 200
    assert owner.post(JOBS, json=job).status_code == 202

    other = api.as_user("other")
    assert other.head(path).status_code == 404
    assert other.post(JOBS, json=job).json()["code"] == "NoCodeError"


def test_a_damaged_or_escaping_upload_leaves_nothing_behind(api, owner):
    archive, sha256 = archive_of("train.py", b"print(1)")
    assert "SHA-256" in owner.put(f"/api/v2/code/{sha256}", content=archive[:-1]).json()["message"]
    archive, sha256 = archive_of("../train.py", b"print(1)")
    assert "outside" in owner.put(f"/api/v2/code/{sha256}", content=archive).json()["message"]
    assert not [path for path in api.settings.artifact_folder.rglob("*") if path.is_file()]


def test_usage_by_user_team_and_time_as_json_and_csv(start_api):
    api = start_api(virtual_clusters={"default": {}, "-team": {}})
    owner, admin = api.as_user("owner"), api.as_user("admin")
    owner.post(JOBS, json=v2_job(gpus=2))
    admin.post(JOBS, json=v2_job(gpus=1, defaults={"virtualCluster": "-team"})).raise_for_status()
    StoredJob(api, "owner").start(ago=timedelta(hours=3)).end()
    StoredJob(api, "admin").start(ago=timedelta(hours=1)).end()

    def hours(client, **query):
        return {r["name"]: r["gpuHours"] for r in client.get("/api/v2/usage", params=query).json()}

    assert hours(admin) == approx({"admin": 1, "owner": 6}, abs=0.05)
    assert hours(admin, by="pool") == approx({"default": 7}, abs=0.05)
    assert hours(owner, by="pool") == approx({"default": 6}, abs=0.05)
    since = (utc_now() - timedelta(hours=2)).replace(tzinfo=None).isoformat()
    assert hours(owner, since=since) == approx({"owner": 4}, abs=0.05)
    assert hours(admin, until="2020-01-01") == {}

    table = admin.get("/api/v2/usage?by=team&format=csv").text
    rows = {row["team"]: float(row["gpuHours"]) for row in csv.DictReader(io.StringIO(table))}
    assert rows == approx({"'-team": 1, "default": 6}, abs=0.05)


def test_virtual_clusters_show_their_share_and_use(api, owner):
    add_machine(api.database, gpus=8)
    owner.post(JOBS, json=v2_job(gpus=4)).raise_for_status()
    owner.post(JOBS, json=v2_job("next"))
    StoredJob(api, "owner").start()

    clusters = owner.get("/api/v2/virtual-clusters").json()
    assert {name: c["capacity"] for name, c in clusters.items()} == {"default": 25, "vision": 75}
    default = owner.get("/api/v1/virtual-clusters/default").json()
    assert (default["usedCapacity"], default["numActiveJobs"], default["numPendingJobs"]) == (
        50,
        1,
        1,
    )
    kinds = ("resourcesUsed", "resourcesGuaranteed", "resourcesTotal")
    assert [default[kind]["GPUs"] for kind in kinds] == [4, 2, 8]
    assert owner.get("/api/v2/virtual-clusters/none").json()["code"] == "NoVirtualClusterError"
    skus = owner.get("/api/v2/cluster/sku-types").json()
    assert skus == {"dgx": {"gpu": 1, "cpu": 4, "memory": 8192}}
