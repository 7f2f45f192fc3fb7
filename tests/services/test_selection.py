import pytest

from pai_formats.health.services import Switch
from pai_formats.problems import PaiError
from pai_management.services import Selection, in_use, load_catalog, select
from pai_management.services.selection import (
    most_awaited_first,
    plan_refresh,
    plan_start,
    plan_stop,
)

CATALOG = in_use(load_catalog(), None, Selection())
ALL_ON = dict.fromkeys(CATALOG, Switch.ON)
EVERYTHING = select(CATALOG)
MONITORING = {"prometheus", "node-exporter", "alert-manager"}
WITHOUT_DATABASE = MONITORING | {
    "cluster-configuration",
    "drivers",
    "job-firewall",
    "k8s-dashboard",
    "pylon",
    "registry",
    "storage",
}


def named(*names):
    return select(CATALOG, names)


def after_stopping(selection, switches=ALL_ON):
    return switches | plan_stop(CATALOG, selection, switches).switches


def test_names_may_be_listed_in_any_way():
    assert named("pylon,webportal") == named("pylon", "webportal") == named("pylon, webportal")
    assert named("all") == EVERYTHING


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(PaiError, match="no service 'restserver'") as caught:
        named("restserver")
    assert "Did you mean rest-server?" in caught.value.problems[0].fix


@pytest.mark.parametrize("empty", ["", " ", ","])
def test_an_empty_name_never_means_all(empty):
    with pytest.raises(PaiError, match="no service"):
        named(empty)


def test_naming_and_skipping_together_is_refused():
    with pytest.raises(PaiError, match="both"):
        select(CATALOG, ["pylon"], ["webportal"])


def test_prerequisites_start_first():
    plan = plan_start(CATALOG, named("webportal"), {})
    assert plan.names == ["cluster-configuration", "postgresql", "rest-server", "webportal"]


def test_stopping_one_first_stops_what_needs_it_and_says_so():
    plan = plan_stop(CATALOG, named("postgresql"), ALL_ON)
    assert set(plan.switches) == {"webportal", "end-to-end-test", "rest-server", "postgresql"}
    assert list(plan.switches)[-2:] == ["rest-server", "postgresql"]
    assert plan.chosen == {"postgresql"}
    assert "webportal stops too, because it needs postgresql." in plan.notes


def test_a_service_stopped_by_name_stays_off_even_through_a_general_stop():
    switches = after_stopping(EVERYTHING, after_stopping(named("end-to-end-test")))
    assert set(CATALOG) - set(plan_start(CATALOG, EVERYTHING, switches).names) == {
        "end-to-end-test"
    }
    assert "end-to-end-test" in plan_start(CATALOG, named("end-to-end-test"), switches).names


def test_nothing_starts_without_a_prerequisite_that_is_off():
    switches = after_stopping(named("postgresql"))
    assert set(plan_start(CATALOG, EVERYTHING, switches).names) == WITHOUT_DATABASE
    with pytest.raises(PaiError) as caught:
        plan_start(CATALOG, named("webportal"), switches)
    assert caught.value.problems[0].fix.endswith("-n postgresql,webportal")


def test_what_stopped_with_a_prerequisite_comes_back_with_it():
    switches = after_stopping(named("postgresql"), after_stopping(named("end-to-end-test")))
    plan = plan_start(CATALOG, named("postgresql"), switches)
    assert plan.names == ["cluster-configuration", "postgresql", "rest-server", "webportal"]


def test_a_skipped_prerequisite_will_do_only_if_it_runs():
    selection = select(CATALOG, skipped=["postgresql"])
    assert set(plan_start(CATALOG, selection, ALL_ON).names) == set(CATALOG) - {"postgresql"}
    assert set(plan_start(CATALOG, selection, {}).names) == WITHOUT_DATABASE


def test_a_stop_spares_what_a_skipped_service_needs():
    plan = plan_stop(CATALOG, select(CATALOG, skipped=["rest-server"]), ALL_ON)
    stopped = {
        "drivers",
        "webportal",
        "end-to-end-test",
        "pylon",
        "job-firewall",
        "k8s-dashboard",
        "registry",
        "storage",
    }
    assert plan.chosen == set(plan.switches) == stopped | MONITORING


def test_a_refresh_starts_nothing():
    switches = after_stopping(named("pylon"))
    assert set(plan_refresh(CATALOG, EVERYTHING, switches).names) == set(CATALOG) - {"pylon"}
    assert "pylon is not running" in plan_refresh(CATALOG, named("pylon"), switches).notes[0]


def test_images_go_first_to_the_head_of_the_longest_chain():
    wanted = in_use(load_catalog(), None, select(load_catalog(), ["hadoop"]))
    order = [service.name for service in most_awaited_first(list(wanted.values()))]
    assert order[:3] == ["cluster-configuration", "job-firewall", "hadoop-name-node"]
    assert order.index("postgresql") < order.index("storage") < order.index("prometheus")
