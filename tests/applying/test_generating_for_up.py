"""Which files `paictl up` writes. What SSH would find is given."""

import pytest

from pai_management import local_files
from pai_management.applying import generating
from pai_management.config import load_configuration
from tests.support.config_files import (
    HeardProgress,
    generate,
    quick_start_of,
    refusals,
    seen_machines,
)

ONE = "machines: [192.0.2.1]\nssh-username: me\n"
TWO = ONE.replace("1]", "1, 192.0.2.2]")
LIST, KUBERNETES = "cluster-configuration.yaml", "kubernetes-configuration.yaml"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def progress():
    return HeardProgress()


@pytest.fixture
def plan(tmp_path, folder, progress, monkeypatch):
    monkeypatch.setattr(generating, "read_machines", lambda given, _: (seen_machines(given), None))

    def plan(text, hadoop=None):
        quick_start, source = quick_start_of(tmp_path, text), tmp_path / "quick-start.yaml"
        return generating.plan_generation(quick_start, source, folder, progress, hadoop)

    return plan


def test_a_second_run_reads_no_machine_and_writes_nothing(plan):
    plan(ONE).write()
    assert plan(ONE) is None


def test_files_follow_the_quick_start_file_and_secrets_stay(plan, folder):
    plan(ONE, hadoop=False).write()
    secrets = (folder / "secrets.yaml").read_text()
    generation = plan(TWO)
    assert list(generation.texts) == [LIST]
    generation.write()
    config = load_configuration(folder)
    assert (len(config.machines), config.services.hadoop.is_enabled) == (2, False)
    assert (folder / "secrets.yaml").read_text() == secrets


def test_an_edited_file_stays_and_is_named(plan, folder, progress):
    plan(ONE).write()
    edited = (folder / LIST).read_text() + "# Mine.\n"
    (folder / LIST).write_text(edited)
    (folder / "k8s-role-definition.yaml").unlink()
    plan(TWO + "pod-network: host-gw\n").write()
    assert (folder / LIST).read_text() == edited
    assert not (folder / "k8s-role-definition.yaml").exists()
    assert load_configuration(folder).kubernetes.pod_network == "host-gw"
    assert [each.where for each in progress.warnings] == [str(folder / LIST)]


@pytest.mark.parametrize("writes", range(1, 6))
def test_a_run_that_stopped_between_two_files_is_finished(plan, folder, monkeypatch, writes):
    write, left = generating.write_atomically, iter(range(writes))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        for module in (generating, local_files):
            patch.setattr(module, "write_atomically", lambda *given: (next(left), write(*given)))
        plan(ONE).write()
    plan(ONE).write()
    assert len(list(folder.glob("*.yaml"))) == 5
    assert list(plan(TWO).texts) == [LIST]


def test_a_folder_from_generate_configuration_is_left_alone(plan, tmp_path):
    generate(tmp_path, ONE)
    assert plan(TWO) is None
    assert "another cluster's folder" in refusals(plan, ONE.replace("2.1", "2.9"))[0]


def test_a_running_clusters_folder_is_not_given_to_another(plan, folder):
    plan(ONE).write()
    (folder / "kubeconfig").touch()
    assert "another cluster's folder" in refusals(plan, ONE.replace("2.1", "2.9"))[0]


def test_a_dry_run_leaves_the_folder_as_it_is(plan, folder):
    plan(ONE).write()
    before = {file: file.read_bytes() for file in folder.iterdir()}
    with plan(TWO).rehearsed() as rehearsed:
        assert len(load_configuration(rehearsed).machines) == 2
    assert {file: file.read_bytes() for file in folder.iterdir()} == before
