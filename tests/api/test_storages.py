import json

import pytest

NAMED = {
    "open": {"claim": "a", "path": "/mnt/open"},
    "scans": {"claim": "b", "path": "/s", "nfs_server": "files", "groups": ["vision"]},
}


@pytest.fixture
def api(start_api):
    return start_api(storage={"named": NAMED})


def submit(client, **extras):
    size = {"cpu": 1, "memoryMB": 64, "gpu": 0}
    job = {
        "protocolVersion": 2,
        "name": "train",
        "type": "job",
        "prerequisites": [{"name": "image", "type": "dockerimage", "uri": "python"}],
        "taskRoles": {"a": {"dockerImage": "image", "resourcePerInstance": size, "commands": "ls"}},
        "extras": extras,
    }
    return client.post("/api/v2/jobs", content=json.dumps(job))


def test_a_storage_is_for_the_members_of_its_groups(admin, owner):
    def names():
        return [each["name"] for each in owner.get("/api/v2/storages").json()["storages"]]

    assert names() == ["open"]
    assert owner.get("/api/v2/storages/scans").status_code == 403
    refused = submit(owner, storages=[{"name": "scans"}])
    assert (refused.status_code, "groups vision" in refused.json()["message"]) == (403, True)

    admin.put("/api/v2/users/owner/group", json={"groupname": "vision"}).raise_for_status()
    assert names() == owner.get("/api/v2/users/owner").json()["storageConfig"] == ["open", "scans"]
    detail = owner.get("/api/v2/storages/scans").json()
    assert (detail["type"], detail["data"]) == ("nfs", {"server": "files", "path": "/s"})
    assert submit(owner, storages=[{"name": "scans"}]).is_success


@pytest.mark.parametrize(
    ("extras", "cause"),
    [
        ({"storages": [{"name": "opne"}]}, "Storage opne is not found. Yours are: open."),
        ({"storages": [{"name": "open", "mountPath": "data"}]}, "Give an absolute path"),
        ({"storages": [{"name": "open", "mountPath": "/mnt/../pai/x"}]}, "/pai is in use"),
        ({"storages": [{"name": "open", "mountPath": "/"}]}, "is in use"),
        ({"storages": [{"name": "open"}, {"name": "open"}]}, "/mnt/open is in use"),
        ({"paictl": {"localCopies": ["ada/../../homes"]}}, "OWNER/NAME"),
    ],
)
def test_a_wrong_wish_is_refused_at_submission(owner, extras, cause):
    refused = submit(owner, **extras)
    assert refused.is_client_error
    assert cause in refused.json()["message"]


def test_an_admin_sets_a_quota_and_takes_it_back(admin, owner):
    url = "/api/v2/users/owner/quota"
    usual = owner.get(url).json()
    assert usual["quotaBytes"] == 100 * 2**30
    assert admin.put(url, json={"quotaBytes": 2**45}).json() == usual | {"quotaBytes": 2**45}
    assert admin.put(url, json={"quotaBytes": -1}).status_code == 400
    assert admin.put(url, json={"quotaBytes": None}).json() == usual
