import pytest

from pai_formats.problems import PaiError
from pai_management.services import load_catalog
from tests.support.services import add_service


def test_every_service_comes_after_its_prerequisites(tmp_path):
    add_service(tmp_path, "aaa", declared={"prerequisite": ["zzz", "webportal"]})
    add_service(tmp_path, "zzz")
    catalog = load_catalog(tmp_path)
    order = list(catalog)
    assert {"aaa", "zzz", "pylon"} <= set(order)
    for name, service in catalog.items():
        assert all(order.index(n) < order.index(name) for n in service.declared.prerequisite)


def test_an_admins_service_replaces_a_built_in_one(tmp_path):
    home = add_service(tmp_path, "pylon")
    assert load_catalog(tmp_path)["pylon"].folder == home


def test_a_cycle_is_spelled_out(tmp_path):
    add_service(tmp_path, "a", declared={"prerequisite": ["b"]})
    add_service(tmp_path, "b", declared={"prerequisite": ["c"]})
    add_service(tmp_path, "c", declared={"prerequisite": ["a"]})
    with pytest.raises(PaiError, match="cycle") as caught:
        load_catalog(tmp_path)
    assert all(step in str(caught.value) for step in ["a needs b", "b needs c", "c needs a"])


def test_an_unknown_prerequisite_gets_the_nearest(tmp_path):
    add_service(tmp_path, "wiki", declared={"prerequisite": ["postgres"]})
    with pytest.raises(PaiError, match="'postgres' is not a service") as caught:
        load_catalog(tmp_path)
    assert "Did you mean postgresql?" in caught.value.problems[0].fix


def test_all_faulty_folders_are_reported_at_once(tmp_path):
    add_service(tmp_path, "My Wiki")
    add_service(tmp_path, "wiki", declared={"placment": "all"})
    with pytest.raises(PaiError) as caught:
        load_catalog(tmp_path)
    name, key = caught.value.problems
    assert "cannot be a service's name" in name.cause
    assert key.where.endswith("wiki/service.yaml:1")
    assert "placement" in key.fix
