from dataclasses import replace

import pytest

from pai_formats.health.services import Switch
from pai_management.applying.roles import refuse_moved_platform, role_changes, stranded_data
from pai_management.applying.services import choose_services
from pai_management.cluster.nodes import Node
from pai_management.services import load_catalog
from pai_management.services.api import POD
from pai_management.services.records import Record
from tests.support.config_files import refusals
from tests.support.imagined_machines import facts, machine, survey
from tests.support.services import make_configuration

CATALOG = load_catalog()
HADOOP = [name for name in CATALOG if name.startswith("hadoop-")]
ON, DISABLED = Record(Switch.ON), Record(Switch.OFF, is_disabled=True)


@pytest.fixture
def choose(tmp_path):
    def choose(records, hadoop):
        config = make_configuration(tmp_path, {"hadoop": {"enabled": hadoop}})
        return choose_services(CATALOG, config, records)

    return choose


def node(number, **labels):
    usual = Node(f"node-{number}", True, "", "", "", frozenset(), {"pai/machine-type": "usual"})
    return replace(usual, labels=usual.labels | {k.replace("_", "-"): v for k, v in labels.items()})


def test_only_what_is_enabled_starts(choose):
    assert "rest-server" in choose({}, hadoop=False).starting
    assert not set(HADOOP) & set(choose({}, hadoop=False).starting)
    assert set(HADOOP) <= set(choose({}, hadoop=True).starting)


def test_what_is_no_longer_enabled_stops_before_its_prerequisites(choose):
    plan = choose(dict.fromkeys([*HADOOP, "rest-server", "its-folder-is-gone"], ON), hadoop=False)
    assert plan.stopping == ["its-folder-is-gone", *reversed(HADOOP)]
    assert "rest-server" not in plan.starting


@pytest.mark.parametrize("enabled", [None, True, False])
def test_what_was_started_by_name_stays_unless_it_is_disabled(tmp_path, enabled):
    config = make_configuration(tmp_path, {"spark": {"enabled": enabled}})
    plan = choose_services(CATALOG, config, {"spark": Record(Switch.ON, frozenset({POD}))})
    assert ("spark" in plan.stopping) == ("spark" not in plan.running) == (enabled is False)
    assert ("spark" in choose_services(CATALOG, config, {}).starting) == (enabled is True)


def test_what_the_configuration_stopped_comes_back_and_what_an_admin_stopped_does_not(choose):
    records = dict.fromkeys(HADOOP, DISABLED) | {"end-to-end-test": Record(Switch.OFF)}
    plan = choose(records, hadoop=True)
    assert set(HADOOP) <= set(plan.starting)
    assert "end-to-end-test" not in plan.running
    assert plan.notes[0].startswith("end-to-end-test stays off")


def test_changed_roles_are_named():
    assert not list(role_changes(machine(2), node(2, pai_worker="true")))
    assert list(role_changes(machine(2), node(2))) == ["give it jobs"]
    assert list(role_changes(machine(1), node(1, pai_worker="true"))) == ["give it no more jobs"]


def test_the_platform_is_not_moved_away_from_its_database():
    config = survey(facts(1), facts(2)).config
    refuse_moved_platform(config, {"node-1": node(1, pai_master="true")})
    (refusal,) = refusals(refuse_moved_platform, config, {"node-2": node(2, pai_master="true")})
    assert "database and files are on node-2" in refusal


def test_a_worker_that_stops_being_one_draws_a_warning_about_its_data():
    config, nodes = survey(facts(1), facts(2)).config, {"node-1": node(1, pai_worker="true")}
    assert not list(stranded_data(config, nodes, [CATALOG["postgresql"]]))
    (warning,) = stranded_data(config, nodes, [CATALOG["hadoop-data-node"]])
    assert warning.where == "node-1"
