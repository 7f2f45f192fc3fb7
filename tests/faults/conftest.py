"""Each module gets a lab of its own, as its BLUEPRINT describes, and may leave it in any state."""

import os
from pathlib import Path

import pytest

from pai_management.lab import require_lab
from tests.support.admin import Admin
from tests.support.lab import running_lab
from tests.support.lab_clusters import boot, configure
from tests.support.lab_jobs import researcher, researchers  # noqa: F401

# While developing: machines of a lab that is already up, such as "4,5,6", and their cluster.
RUNNING_MACHINES = os.environ.get("PAICTL_TEST_MACHINES")
RUNNING_CLUSTER = os.environ.get("PAICTL_TEST_CLUSTER")


@pytest.fixture(scope="module")
def machines(request):
    """The master first, and the spare ones last."""
    if RUNNING_MACHINES:
        yield tuple(map(require_lab().machine, RUNNING_MACHINES.split(",")))
        return
    blueprint = request.module.BLUEPRINT
    with running_lab(blueprint.machines + blueprint.spare) as lab:
        yield lab.machines


@pytest.fixture(scope="module")
def configured(request, machines, tmp_path_factory):
    """The admin, after generate-configuration."""
    home = tmp_path_factory.mktemp("admin")
    if RUNNING_CLUSTER:
        return Admin(Path(RUNNING_CLUSTER), home)
    return configure(request.module.BLUEPRINT, machines, home)


@pytest.fixture(scope="module")
def admin(request, configured):
    """The admin, once the cluster is up."""
    return configured if RUNNING_CLUSTER else boot(request.module.BLUEPRINT, configured)
