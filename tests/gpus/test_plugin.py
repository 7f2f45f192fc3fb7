"""The device plugin's decisions. tests/end_to_end/test_gpus.py has it meet kubelet."""

import json
import os
import subprocess

import pytest

from pai_formats.gpus import CHECK_RESOURCE, Card, Share
from pai_platform.device_plugin import inspection, ledger
from pai_platform.device_plugin.cdi import SPEC_FILE
from pai_platform.device_plugin.inspection import Inspector
from pai_platform.device_plugin.ledger import Holder, Ledger, NotOnOfferError
from pai_platform.device_plugin.machine import Machine
from tests.support.stand_in_gpus import DEVICES, FOLDER, PROGRAMS, UUIDS, cards_file

CARDS = [Card(index, uuid, "", "", "Tesla T4") for index, uuid in enumerate(UUIDS)]
LEFT, RIGHT = Share("left", "gpu.pai/left", ("0",)), Share("right", "gpu.pai/right", ("1",))
WHOLE = Share("node", "nvidia.com/gpu")


class Folder(Machine):
    def run(self, script, *arguments):
        variables = {"PATH": f"{PROGRAMS}:{os.defpath}", "STAND_IN_ROOT": str(self.root)}
        command = ["sh", "-c", script, "sh", *arguments]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    def set_cards(self, *states):
        self.write(f"{FOLDER}/cards", cards_file(*states))


@pytest.fixture
def machine(tmp_path):
    machine = Folder(tmp_path)
    (tmp_path / "dev").mkdir()
    for name, device in DEVICES.items():
        (tmp_path / "dev" / name).symlink_to(device)
    machine.write(f"{FOLDER}/version", "580.95.05")
    machine.set_cards("fine", "fine")
    return machine


def faults(inspector):
    return {card.index: card.fault for card in inspector.inspect()}


def test_the_cdi_file_names_single_cards_in_a_form_that_any_containerd_reads(machine):
    assert faults(Inspector(machine)) == {0: "", 1: ""}
    spec = json.loads(machine.read(SPEC_FILE))
    assert (spec["kind"], spec["cdiVersion"]) == ("pai.local/gpu", "0.5.0")
    assert spec["devices"] == [
        {"name": uuid, "containerEdits": {"deviceNodes": [{"path": f"/dev/nvidia{index}"}]}}
        for index, uuid in enumerate(UUIDS)
    ]
    assert spec["containerEdits"]["env"] == ["NVIDIA_VISIBLE_DEVICES=void"]
    assert spec["containerEdits"]["hooks"][0]["path"] == str(PROGRAMS / "nvidia-cdi-hook")


def test_each_device_has_the_link_that_keeps_it_through_a_reload_of_systemd(machine):
    inspector = Inspector(machine)
    inspector.inspect()
    machine.path("/dev/char/1:5").unlink()
    inspector.inspect()
    links = {link.name: str(link.readlink()) for link in machine.path("/dev/char").iterdir()}
    assert links == {"1:3": "../nvidiactl", "1:5": "../nvidia0", "1:7": "../nvidia1"}


def test_one_lost_card_does_not_ruin_the_other_even_for_a_new_plugin(machine):
    Inspector(machine).inspect()
    machine.set_cards("lost", "fine")
    found = faults(Inspector(machine))
    assert "no longer lists it. Unable to determine the device handle" in found[0]
    assert found[1] == ""


def test_a_card_that_was_lost_before_the_plugin_came_is_passed_over(machine):
    machine.set_cards("lost", "fine")
    assert faults(Inspector(machine)) == {1: ""}


def test_a_card_comes_back_after_its_reset(machine):
    inspector = Inspector(machine)
    machine.set_cards("fine", "stuck")
    assert faults(inspector) == {0: "", 1: "nvidia-smi says: GPU requires reset."}
    machine.set_cards("fine", "fine")
    assert faults(inspector) == {0: "", 1: ""}


def test_cards_join_once_there_is_a_driver_and_leave_when_it_breaks(machine):
    inspector, broken = Inspector(machine), "Driver/library version mismatch"
    machine.write(f"{FOLDER}/complaint", broken)
    assert faults(inspector) == {}
    machine.write(f"{FOLDER}/complaint", "")
    assert faults(inspector) == {0: "", 1: ""}
    machine.write(f"{FOLDER}/complaint", broken)
    assert [broken in fault for fault in faults(inspector).values()] == [True, True]


def test_no_card_is_healthy_without_a_toolkit(machine):
    class NoToolkit(Folder):
        def run(self, script, *arguments):
            return super().run(script.replace("nvidia-ctk", "absent-ctk"), *arguments)

    assert "toolkit cannot describe it" in faults(Inspector(NoToolkit(machine.root)))[0]


def test_no_card_is_healthy_while_nvidia_smi_hangs(machine, monkeypatch):
    inspector = Inspector(machine)
    inspector.inspect()
    monkeypatch.setattr(inspection, "HUNG_SECONDS", 0)
    assert [card.fault for card in inspector.cards] == ["nvidia-smi hangs."] * 2


def offers(book, *shares):
    return [book.offer(share.resource) for share in shares]


def test_an_agent_with_no_list_takes_the_rest_and_otherwise_nobody_does():
    book = Ledger()
    book.update(CARDS, [LEFT, WHOLE], {})
    assert offers(book, LEFT, WHOLE) == [{UUIDS[0]: True}, {UUIDS[1]: True}]
    book.update(CARDS, [LEFT], {})
    assert offers(book, LEFT, WHOLE) == [{UUIDS[0]: True}, {}]


def test_a_card_that_two_agents_name_goes_to_neither():
    book, rival = Ledger(), Share("rival", "gpu.pai/rival", (UUIDS[0],))
    book.update(CARDS, [LEFT, rival], {})
    assert offers(book, LEFT, rival) == [{}, {}]
    assert book.slots[0].fault == "The agents left and rival both name it."


def test_a_held_card_is_never_offered_under_a_second_name(monkeypatch):
    book = Ledger()
    book.update(CARDS, [WHOLE], {})
    assert book.grant(WHOLE.resource, [UUIDS[0]]) == [UUIDS[0]]
    still_held = [{UUIDS[0]: True}, {}, {UUIDS[1]: True}]
    # First kubelet does not list the new holder yet, then it does, and then the pod has ended.
    book.update(CARDS, [LEFT, RIGHT], {})
    assert offers(book, WHOLE, LEFT, RIGHT) == still_held
    monkeypatch.setattr(ledger, "GRANT_SECONDS", 0)
    book.update(CARDS, [LEFT, RIGHT], {UUIDS[0]: Holder(WHOLE.resource, "pai-jobs/train")})
    assert offers(book, WHOLE, LEFT, RIGHT) == still_held
    book.update(CARDS, [LEFT, RIGHT], {})
    assert offers(book, WHOLE, LEFT) == [{}, {UUIDS[0]: True}]
    with pytest.raises(NotOnOfferError):
        book.grant(WHOLE.resource, [UUIDS[0]])


def test_the_check_sees_busy_cards_but_no_faulty_one():
    book, faulty = Ledger(), Card(1, UUIDS[1], "", "", "Tesla T4", "It is lost.")
    book.update([CARDS[0], faulty], [WHOLE], {UUIDS[0]: Holder(WHOLE.resource, "pai-jobs/train")})
    assert book.grant(CHECK_RESOURCE, list(book.offer(CHECK_RESOURCE))) == [UUIDS[0]]
    with pytest.raises(NotOnOfferError):
        book.grant(WHOLE.resource, [UUIDS[1]])


def test_the_other_cards_are_measured_while_one_is_lost_but_never_with_old_values(
    machine, monkeypatch
):
    machine.set_cards("lost", "stuck")
    machine.write(f"{FOLDER}/utilization1", "50")
    inspector = Inspector(machine)
    inspector.measure()
    memory = {"memory_bytes": 2**29, "memory_total_bytes": 15 * 2**30}
    assert inspector.readings == {
        UUIDS[1]: {"utilization_ratio": 0.5, "power_watts": 27.5, **memory}
    }
    monkeypatch.setattr(inspection, "FRESH_SECONDS", 0)
    assert inspector.readings == {}
