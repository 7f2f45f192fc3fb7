"""Finding cards, naming them, and dividing them among agents."""

import pytest

from pai_formats.gpus import Card, Share, agent_resource, parse_visible_gpus, read_slots
from pai_formats.nvidia_smi import Report, parse_report
from pai_management.gpus import cards_on_bus, share_problems
from pai_management.gpus.survey import parse_gpu_facts
from tests.support.stand_in_gpus import UUIDS

CARDS = (
    Card(0, UUIDS[0], "0000:3b:00.0", "0323118004510", "Tesla K80"),
    Card(1, UUIDS[1], "0000:af:00.0", "1321622016344", "Tesla K80"),
)


def row(serial="[N/A]", mig="[N/A]", errors="[N/A]", temperature="41"):
    middle = f"00000000:0A:00.0, {serial}, 550.54.15, {mig}, {errors}, {temperature}"
    return f"1, {UUIDS[1]}, {middle}, NVIDIA GeForce RTX 2080 Ti\n"


@pytest.mark.parametrize(
    ("kind", "pci_id", "counts"),
    [
        pytest.param("30200", "10DE:2330", True, id="H100"),
        pytest.param("30000", "10DE:2684", True, id="RTX 4090"),
        pytest.param("30200", "10DE:102D", True, id="Tesla K80"),
        pytest.param("30000", "10DE:128B", False, id="GT 710"),
        pytest.param("38000", "1002:740F", True, id="Instinct MI210"),
        pytest.param("30000", "1002:744C", True, id="RX 7900 XTX"),
        pytest.param("30000", "1002:66AF", True, id="Radeon VII"),
        pytest.param("30000", "1002:164E", False, id="a Ryzen's own graphics"),
        pytest.param("38000", "1002:150E", False, id="a Ryzen AI's own graphics"),
        pytest.param("30000", "1002:515E", False, id="a server board's ES1000"),
        pytest.param("30000", "1002:6779", False, id="Radeon HD 6450"),
    ],
)
def test_only_cards_that_can_compute_count(kind, pci_id, counts):
    uevent = f"PCI_CLASS={kind}\nPCI_ID={pci_id}\n"
    assert len(cards_on_bus(f"DRIVER=nouveau\n{uevent}{uevent}")) == 2 * counts
    assert not cards_on_bus(f"DRIVER=vfio-pci\n{uevent}")


def test_a_container_does_not_claim_the_cards_on_its_hosts_bus():
    bus = "@@ pci\nPCI_CLASS=30200\nPCI_ID=10DE:2330\n"
    assert parse_gpu_facts(bus).has_cards_of("nvidia")
    assert not parse_gpu_facts(f"{bus}\n@@ traits\ncontainer\n").has_cards_of("nvidia")


@pytest.mark.parametrize(("version", "is_sent"), [("1.17.7", True), ("1.17.8", False), ("", True)])
def test_a_machines_own_toolkit_is_used_unless_it_is_too_old(version, is_sent):
    said = f"@@ toolkit\nNVIDIA Container Toolkit CLI version {version}\ncommit: 62bd0154\n"
    assert parse_gpu_facts(said).takes_bundled_toolkit == is_sent


def test_a_lost_card_does_not_hide_the_others():
    lost = "Unable to determine the device handle for GPU0: 0000:09:00.0: Unknown Error"
    card = Card(1, UUIDS[1], "0000:0a:00.0", "", "NVIDIA GeForce RTX 2080 Ti")
    assert parse_report(f"{lost}\n{row()}") == Report((card,), "550.54.15", lost)


@pytest.mark.parametrize(
    ("values", "fault"),
    [
        ({"temperature": "[GPU requires reset]"}, "GPU requires reset"),
        ({"temperature": "[Unknown Error]"}, "Unknown Error"),
        ({"errors": "2"}, "ECC"),
        ({"mig": "Enabled"}, "MIG"),
        ({"temperature": "[N/A]", "errors": "0", "mig": "Disabled"}, ""),
    ],
)
def test_faults_are_read_from_a_cards_answers(values, fault):
    [card] = parse_report(row(**values)).cards
    assert fault in card.fault
    assert bool(card.fault) == bool(fault)


@pytest.mark.parametrize(
    "name",
    ["1", " 01", UUIDS[1].upper(), UUIDS[1][4:], "AF:00.0", "00000000:AF:00.0", "1321622016344"],
)
def test_an_overlap_is_found_however_the_card_is_spelt(name):
    shares = [
        Share("a", "gpu.pai/a", ("0", "1")),
        Share("b", "gpu.pai/b", parse_visible_gpus(name)),
    ]
    [problem] = share_problems(Report(CARDS, "", ""), shares, "node")
    assert problem.cause == "The agents `a` and `b` are given the same card, number 1."


def test_an_absent_card_is_refused_unless_one_is_lost():
    shares = [Share("a", "gpu.pai/a", ("2",)), Share("rest", "nvidia.com/gpu")]
    [problem] = share_problems(Report(CARDS, "", ""), shares, "node")
    assert "the card 2, which is not here" in problem.cause
    assert UUIDS[1] in problem.detail
    assert not list(share_problems(Report(CARDS, "", "Unable to determine"), shares, "node"))


@pytest.mark.parametrize(
    ("text", "words"),
    [("0,,1", "empty"), ("0,00", "twice"), ("all", "`all` is not"), ("MIG-1", "MIG"), ("-1", "-1")],
)
def test_bad_lists_of_cards_are_refused(text, words):
    with pytest.raises(ValueError, match=words):
        parse_visible_gpus(text)


def test_ids_that_kubernetes_cannot_take_still_get_resources_of_their_own():
    resources = {agent_resource(name) for name in ("a b", "a/b", "a-b", "é", "x" * 70, "x" * 71)}
    assert len(resources) == 6
    assert all(len(name.partition("/")[2]) <= 63 and name.isascii() for name in resources)


@pytest.mark.parametrize("text", ["", "{", "[1]", '[{"index": 0}]', "7"])
def test_a_damaged_annotation_reads_as_no_cards(text):
    assert read_slots({"pai/gpus": text}) == []
