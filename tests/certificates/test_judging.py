from datetime import UTC, datetime, timedelta

import pytest

from pai_management.certificates import Held, Reading, certificate_problems, plan_renewal
from pai_management.cluster.managed_files import RENEWAL_SCRIPT
from pai_management.cluster.steps.renewal import schedule_renewal
from tests.support.config_files import described, refusals
from tests.support.imagined_machines import facts, machine, survey, target

NOW = datetime.now(UTC)
CONFIG = survey(facts(1), facts(2)).config


def held(name, kind, days):
    return Held("node-1", name, kind, None if days is None else NOW + timedelta(days=days))


def said(*certificates, timer="on"):
    reading = Reading(CONFIG, list(certificates), {"node-1": timer})
    return described(certificate_problems(reading, NOW))


def test_a_kubelet_that_has_yet_to_renew_its_own_is_no_problem():
    assert not said(held("kubelet-client", "kubelet", 36), held("ca", "authority", 181))


def test_alike_certificates_make_one_problem():
    (problem,) = said(
        held("apiserver", "control-plane", 10), held("etcd/peer", "control-plane", 12)
    )
    assert "The certificates apiserver, etcd/peer will expire on" in problem
    assert "in 10 days. Run `paictl cluster certs renew -p /config`." in problem


@pytest.mark.parametrize(
    ("certificate", "words"),
    [
        (held("apiserver", "control-plane", -1), "apiserver expired on"),
        (held("apiserver", "control-plane", None), "cannot be read. Copy it back"),
        (held("ca", "authority", 170), "An authority cannot be renewed"),
    ],
)
def test_each_trouble_has_its_own_words(certificate, words):
    assert words in said(certificate)[0]


@pytest.mark.parametrize(
    ("timer", "words"), [("failed", "could not"), ("interrupted", "cut short")]
)
def test_an_unfinished_renewal_is_a_problem(timer, words):
    assert words in said(timer=timer)[0]


def test_nothing_is_renewed_under_an_expired_authority():
    reading = Reading(CONFIG, [held("ca", "authority", -1)], {"node-1": "on"})
    assert "ca expired on" in refusals(plan_renewal, reading)[0]


def test_each_master_renews_at_a_time_of_its_own():
    masters = [machine(number, is_control_plane=True) for number in (1, 2, 3)]
    hosts = target(facts(1), facts(2), facts(3), machines=masters).hosts
    timers = [next(schedule_renewal(host)).content for host in hosts]
    times = {line for timer in timers for line in timer.splitlines() if "OnCalendar" in line}
    assert times == {f"OnCalendar=03:{minute} UTC" for minute in ("00", "20", "40")}


def test_the_key_takes_the_timer_away():
    had_it = facts(1, file_digests={RENEWAL_SCRIPT: "0"})
    first, second = target(had_it, facts(2), renews_certificates=False).hosts
    assert [each.summary for each in schedule_renewal(first)] == [
        "remove paictl-certificates.timer"
    ]
    assert not list(schedule_renewal(second))
