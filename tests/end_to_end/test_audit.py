"""The audit log behind the cluster's own gateway and portal."""

import socket

import httpx
import pytest

pytestmark = [pytest.mark.lab, pytest.mark.long]


def test_it_has_the_visitors_own_address_by_every_way_in(admin, researcher):
    master = str(admin.config.platform_master.address)
    with socket.create_connection((master, 80)) as connection:
        own_address = connection.getsockname()[0]
    ways = [
        f"http://{master}/login",
        f"http://{master}:9286/login",
        f"http://{master}/rest-server/api/v1/token",
        f"{admin.api_url}/api/v1/token",
    ]
    guess = {"username": researcher.name, "password": "a wrong guess"}
    for url in ways:
        httpx.post(url, data=guess, headers={"X-Forwarded-For": "192.0.2.9"}, trust_env=False)

    with admin.client() as client:
        entries = client.audit_entries(10, username=researcher.name, outcome="refused")
    assert [entry["address"] for entry in entries] == [own_address] * len(ways)
