import os
from pathlib import Path

import pytest

from pai_management.lab import require_lab
from tests.support.admin import Admin
from tests.support.lab import running_lab
from tests.support.lab_jobs import gpu_cluster, researcher, researchers  # noqa: F401

# While developing: the configuration folder of a lab that is already up, which is then left up.
RUNNING_CLUSTER = os.environ.get("PAICTL_TEST_CLUSTER")


@pytest.fixture(scope="package")
def lab():
    if RUNNING_CLUSTER:
        yield require_lab()
        return
    with running_lab(3, packages=["docker.io"]) as lab:
        yield lab


@pytest.fixture(scope="package")
def admin(lab, tmp_path_factory):
    """After the three commands. A test leaves the cluster and the folder as it found them."""
    home = tmp_path_factory.mktemp("admin")
    if RUNNING_CLUSTER:
        return Admin(Path(RUNNING_CLUSTER), home)
    admin = Admin(home / "cluster-configuration", home)
    admin.generate(lab.quick_start)
    admin.paictl("cluster", "k8s-bootup")
    admin.paictl("service", "start")
    return admin
