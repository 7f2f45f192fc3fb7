"""WebHDFS through the real gateway and REST server, to a real HDFS."""

import pytest

from tests.services.test_pylon import running_gateway
from tests.support.postgres import free_port

PAGE = b"<script>alert(1)</script>" * 100_000


@pytest.fixture
def http(api, user, tmp_path):
    with running_gateway(tmp_path, api.settings.api_port, free_port()) as gateway:
        gateway.http.headers["Authorization"] = api.as_user(user).headers["Authorization"]
        yield gateway.http


@pytest.mark.parametrize("prefix", ["/webhdfs/v1", "/webhdfs/api/v1"])
def test_a_file_is_written_in_two_steps_that_stay_on_the_gateway(http, user, prefix):
    file = f"{prefix}/user/{user}/a%20b%3F%25+.html"
    first = http.put(f"{file}?op=create")
    assert first.status_code == 307
    assert first.headers["Location"].startswith(f"{http.base_url}{file}?")
    assert http.put(first.headers["Location"], content=PAGE).status_code == 201
    second = http.post(f"{file}?op=APPEND&noredirect=true").json()["Location"]
    assert http.post(second, content=iter([b"the ", b"end"])).status_code == 200

    read = http.get(f"{file}?op=OPEN")
    assert read.content == PAGE + b"the end"
    assert read.headers["Content-Type"] == "application/octet-stream"
    assert read.headers["Content-Disposition"] == "attachment"
    assert read.headers["X-Content-Type-Options"] == "nosniff"
    assert http.get(f"{file}?op=OPEN&offset=1&length=6").content == b"script"
    assert "CRC32" in http.get(f"{file}?op=GETFILECHECKSUM").json()["FileChecksum"]["algorithm"]
    listed = http.get(f"{prefix}/user/{user}?op=LISTSTATUS").json()["FileStatuses"]["FileStatus"]
    assert [(each["pathSuffix"], each["owner"]) for each in listed] == [("a b?%+.html", user)]


@pytest.mark.parametrize(
    "claim",
    ["user.name=hadoop", "USER.NAME=hadoop", "doAs=hadoop", "a=%26user.name%3Dhadoop"],
)
def test_the_caller_cannot_choose_a_name(http, user, claim):
    assert http.get(f"/webhdfs/v1/?{claim}&op=GETHOMEDIRECTORY").json() == {"Path": f"/user/{user}"}
    refused = http.put(f"/webhdfs/v1/user/other?op=MKDIRS&{claim}")
    assert refused.status_code == 403
    assert f"user={user}," in refused.json()["RemoteException"]["message"]


def test_hadoop_s_own_errors_pass_through(http):
    missing = http.get("/webhdfs/v1/gone?op=OPEN")
    assert missing.status_code == 404
    assert missing.json()["RemoteException"]["exception"] == "FileNotFoundException"
    assert http.get("/webhdfs/v1/").status_code == 400
