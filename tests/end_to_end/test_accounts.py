"""What of accounts, `pai fs` and the artifact store needs a real cluster."""

import hashlib
import os
import re

import httpx
import pytest

from pai_client import Client, RefusedError
from pai_management.services import portal_url
from pai_platform.portal.client_wheel import client_wheel
from tests.support.admin import eventually
from tests.support.job_texts import role
from tests.support.lab import run_on
from tests.support.services import copy_of

pytestmark = [pytest.mark.lab, pytest.mark.long]


def test_paictl_resets_a_forgotten_password(admin):
    with admin.client() as client:
        client.accounts().change_own_password("admin", admin.password, "soon forgotten")
    try:
        with pytest.raises(RefusedError, match="incorrect"):
            admin.client()
    finally:
        assert (
            "The password of admin is now" in admin.paictl("admin", "reset-password", "-y").stdout
        )
    admin.client().close()


def test_the_gateway_hands_out_the_wheel(admin):
    with httpx.Client(trust_env=False, timeout=60) as http:
        page = http.get(f"{portal_url(admin.config)}/install").text
        assert http.get(re.search(r"pip install ([^<]+)", page)[1]).content[:2] == b"PK"
    assert client_wheel().file_name in page, "the image has all of the client's code"


def test_a_job_in_an_added_virtual_cluster_reads_an_upload(admin, researcher, tmp_path):
    content = os.urandom(9 * 2**20)
    (tmp_path / "data").write_bytes(content)
    token = researcher.api.headers["Authorization"].split()[1]
    with Client(portal_url(admin.config), token=token) as through_gateway:
        through_gateway.files.put(tmp_path / "data", "uploads/data")

    with admin.client() as client:
        accounts = client.accounts()
        accounts.put_virtual_cluster("course", {"vcCapacity": 25}, is_new=True)
        try:
            accounts.set_membership(researcher.name, "course", is_member=True)
            command = 'cd "$PAI_HOME"; sha256sum uploads/data > digest; rm -r uploads'
            assert researcher.run(role(command), defaults={"virtualCluster": "course"}).succeeded
        finally:
            accounts.set_membership(researcher.name, "course", is_member=False)
            accounts.remove_virtual_cluster("course")
    digest = hashlib.sha256(content).hexdigest().encode()
    eventually(lambda: [entry for entry in researcher.client.files.ls() if entry.size])
    assert b"".join(researcher.client.files.read("digest")).startswith(digest)


def test_logs_and_code_on_the_storage_services_s3(admin, lab, researcher, tmp_path):
    """The lab's earlier logs move to the bucket too, and stay there."""
    changed = copy_of(admin, tmp_path)
    with (changed.folder / "services-configuration.yaml").open("a") as file:
        file.write("\nartifacts: {store: storage}\n")
    (tmp_path / "code").mkdir()
    (tmp_path / "code/greeting").write_text("from the bucket\n")
    folder = f"{admin.config.services.data_path}/rest-server"

    def all_has_moved():
        return not run_on(lab.machines[0], f"find {folder} -type f").stdout

    try:
        changed.paictl("service", "refresh", "-n", "rest-server")
        code = researcher.client.upload_code(tmp_path / "code")
        eventually(all_has_moved)
        assert researcher.run(role("cat greeting"), paictl={"code": code}).succeeded
        eventually(all_has_moved)
        assert researcher.log() == "from the bucket\n"
    finally:
        admin.paictl("service", "refresh", "-n", "rest-server")
