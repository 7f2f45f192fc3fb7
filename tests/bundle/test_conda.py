import json
import random

import pytest
import zstandard

from pai_management.bundle.conda import pin_conda_package
from tests.support.bundles import new_workshop, problems_of


@pytest.fixture(autouse=True)
def channel(web, monkeypatch):
    monkeypatch.setenv("CONDA_CHANNELS", f"{web.url}/conda-forge")


def publish(web, builds):
    """Among enough other records that the index arrives in many pieces."""
    noise = random.Random(1)
    others = [(f"other{n}", "1", 0) for n in range(5000)]
    records = {
        f"{name}-{version}-h_{number}.conda": {
            "build_number": number,
            "depends": ["libgcc >=14"],
            "name": name,
            "sha256": noise.randbytes(32).hex(),
            "size": 100,
            "version": version,
        }
        for name, version, number in sorted([*builds, *others], key=lambda _: noise.random())
    }
    index = json.dumps({"packages.conda": records}, indent=1).encode()
    web.put("conda-forge/linux-aarch64/repodata.json.zst", zstandard.compress(index))


@pytest.mark.parametrize("version", ["1.33.4", "1.34.3"])
def test_the_tested_versions_need_no_index(web, tmp_path, version):
    for part in ("client", "node", "server"):
        package = pin_conda_package(new_workshop(tmp_path), f"kubernetes-{part}", version)
        assert package.path.startswith(f"linux-64/kubernetes-{part}-{version}-")
    assert web.requests == []


def test_others_get_their_last_build_from_the_index(web, tmp_path):
    publish(web, [("coredns", "1.8.4", n) for n in (2, 10, 0)] + [("coredns-2", "1.8.4", 99)])
    package = pin_conda_package(new_workshop(tmp_path, architecture="arm64"), "coredns", "1.8.4")
    assert package.path == "linux-aarch64/coredns-1.8.4-h_10.conda"


def test_a_version_that_is_not_there_gets_those_that_are(web, tmp_path):
    publish(web, [("coredns", version, 0) for version in ("1.10.0", "1.9.1")])
    workshop = new_workshop(tmp_path, architecture="arm64")
    [problem] = problems_of(pin_conda_package, workshop, "coredns", "1.8.4")
    assert "no coredns 1.8.4 for arm64" in problem.cause
    assert "1.9.1, 1.10.0" in problem.cause
