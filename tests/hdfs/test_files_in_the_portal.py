"""The portal's pages for files, on HDFS. tests/portal has them in a browser."""

import httpx

from tests.support.api_server import PASSWORD
from tests.support.portal_server import serving_portal
from tests.support.postgres import free_port


def test_a_file_goes_up_in_parts_and_is_shown_renamed_and_deleted(api, hdfs, user):
    port, folder = free_port(), f"{hdfs.uri}/user/{user}"
    file = {"path": f"{folder}/my runs/a#1.txt", "upload": "one"}
    with (
        serving_portal({"api_url": api.url, "portal_port": port}),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http,
    ):

        def change(action, path, **form):
            return http.post(f"/files/{action}", params={"path": path}, data=form).is_redirect

        def page(path):
            return http.get("/files", params={"path": path}).raise_for_status().text

        http.post("/login", data={"username": user, "password": PASSWORD})
        assert "This folder is empty" in page("hdfs://~/")
        assert change("folder", folder, name="my runs")
        for offset, part in ((0, b"<b>one "), (7, b"two")):
            assert (
                http.get("/files/upload", params=file | {"size": 10}).json()["received"] == offset
            )
            http.patch("/files/upload", params=file | {"offset": offset}, content=part)
        http.post("/files/upload", params=file | {"size": 10}).raise_for_status()

        assert "&lt;b&gt;one two" in page(file["path"])
        assert change("rename", folder, old="my runs", name="old")
        download = http.get("/files/download", params={"path": f"{folder}/old/a#1.txt"})
        assert download.content == b"<b>one two"
        assert change("delete", folder, name="old")
        assert "This folder is empty" in page(folder)
        assert ">user</a>" in page("hdfs:///")
