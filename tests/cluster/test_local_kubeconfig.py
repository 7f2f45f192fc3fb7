from pathlib import Path

import pytest
import yaml

from pai_formats.problems import PaiError
from pai_management.cluster.local_kubectl import forget_cluster, remember_cluster
from pai_management.config import Configuration


def kubeconfig(name):
    entries = {section: [{"name": name}] for section in ("clusters", "users", "contexts")}
    return {"apiVersion": "v1", "kind": "Config", "current-context": name, **entries}


@pytest.fixture
def config(tmp_path):
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(kubeconfig("paictl-pai")))
    return Configuration(tmp_path, ())


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kube/config"))
    (tmp_path / "kube").mkdir()
    return Path(tmp_path / "kube/config")


def test_the_first_cluster_becomes_the_current_one(config, own):
    assert remember_cluster(config)
    assert yaml.safe_load(own.read_text()) == kubeconfig("paictl-pai")
    assert own.stat().st_mode & 0o777 == 0o600


def test_other_clusters_are_kept_and_stay_current(config, own):
    own.write_text(yaml.safe_dump(kubeconfig("work")))
    assert not remember_cluster(config)
    assert len(yaml.safe_load(own.read_text())["contexts"]) == 2
    forget_cluster("pai")
    assert yaml.safe_load(own.read_text()) == kubeconfig("work")


def test_a_damaged_file_is_left_alone(config, own):
    own.write_text("clusters: [")
    with pytest.raises(PaiError, match="left alone"):
        remember_cluster(config)
    forget_cluster("pai")
    assert own.read_text() == "clusters: ["
