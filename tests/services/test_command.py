"""The parts of `paictl service` that need no cluster."""

import pytest
import yaml
from click.testing import CliRunner

from pai_management.cli.service import service
from tests.support.services import add_service, make_configuration


def run(*arguments):
    result = CliRunner().invoke(service, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def rendered_services(folder, *arguments):
    manifests = yaml.safe_load_all(run("render", *arguments, "-p", folder))
    return {manifest["metadata"]["labels"]["pai/service"] for manifest in manifests}


@pytest.mark.parametrize(
    "names",
    [
        "-n pylon -n webportal",
        "-n pylon webportal",
        "-n pylon,webportal",
        "--service-name pylon --service-name=webportal",
        "--service-list pylon webportal",
        "-k cluster-configuration postgresql rest-server end-to-end-test job-firewall"
        " registry storage k8s-dashboard monitoring",
        "-n all --skip-service-list cluster-configuration postgresql,rest-server end-to-end-test"
        " -k job-firewall registry storage k8s-dashboard monitoring",
    ],
)
def test_every_spelling_of_a_list_of_services(tmp_path, names):
    make_configuration(tmp_path)
    assert rendered_services(tmp_path, *names.split()) == {"pylon", "webportal"}


def test_render_shows_no_secret_and_writes_nothing(tmp_path):
    make_configuration(tmp_path, {"rest-server": {"default-pai-admin-password": "open sesame"}})
    before = sorted(tmp_path.iterdir())
    assert "sesame" not in run("render", "-p", tmp_path)
    assert sorted(tmp_path.iterdir()) == before


def test_list_needs_no_configuration_but_shows_an_admins_services(tmp_path):
    assert "end-to-end-test" in run("list")
    add_service(tmp_path, "wiki", declared={"description": "The group's notes."})
    assert "The group's notes." in run("list", "-p", tmp_path)
