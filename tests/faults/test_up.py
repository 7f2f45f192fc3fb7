"""`paictl up`, from bare machines to a job."""

import re

import pytest

from tests.support.admin import Admin
from tests.support.faults import kill_at
from tests.support.job_texts import role
from tests.support.lab import run_on
from tests.support.lab_clusters import Blueprint, write_quick_start
from tests.support.moments import Moment

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(2400)]

BLUEPRINT = Blueprint(machines=2)

EDIT = "\nvirtual-clusters:\n  default: {capacity: 40}\n  vision: {capacity: 60}\n"


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    home = tmp_path_factory.mktemp("admin")
    return Admin(home / "cluster-configuration", home)


@pytest.fixture(scope="module")
def up(admin, machines):
    return "up", "-i", write_quick_start(machines, admin.home), "--no-hadoop"


def test_a_dry_run_shows_it_all_and_touches_nothing(admin, machines, up):
    said = admin.run(*admin.program, *up, "--dry-run").stdout
    for words in (
        "Would write",
        "would run kubeadm init",
        "would join",
        "would start cluster-conf",
    ):
        assert words in said
    assert not admin.folder.exists()
    assert run_on(machines[0], "test -e /etc/paictl", check=False).returncode == 1


def test_it_is_killed_twice_and_then_finishes_with_the_admins_edit(admin, machines, up):
    kill_at(Moment("in init", 0, written="/etc/kubernetes/admin.conf"), admin, machines, *up)
    services = admin.folder / "services-configuration.yaml"
    edited = services.read_text() + EDIT
    services.write_text(edited)
    among_services = Moment("among the services", 0, written="/datastorage/postgresql")
    kill_at(among_services, admin, machines, *up)

    said = admin.run(*admin.program, *up).stdout
    assert re.search(rf"The portal is at http://{machines[0].address}\n", said)
    assert f"`default-pai-admin-password` in {services}" in said
    assert services.read_text() == edited


def test_the_platform_has_the_edit_and_runs_a_job(researcher):
    assert "vision" in researcher.api.get("virtual-clusters").raise_for_status().json()
    assert researcher.run(role("true")).succeeded


def test_another_run_has_nothing_to_do(admin, up):
    said = admin.run(*admin.program, *up).stdout
    assert "Nothing to do" in said
    assert "The portal is at" in said
