"""Machines go into the configuration's files and out of them, and nothing else there changes."""

from dataclasses import replace

import pytest

from pai_management.config import Hardware, load_configuration
from pai_management.config.machine_editing import plan_listing, plan_unlisting, usual_login
from pai_management.config.node_list import read_node_list
from pai_management.machines.naming import find_machines
from tests.support.config_files import MACHINE_LIST, HeardProgress, load, refusals

BLOCKS = """\
# Ours.
default-machine-properties:
  username: admin  # Not root.
  keyfile-path: key
machine-sku:
  small: {mem: 16, cpu: {vcore: 4}}

machine-list:
    - hostname: head
      hostip: 192.0.2.1
      k8s-role: master
      pai-master: "true"
    # Rack 2
    -
      hostname: one  # The loud one.
      hostip: 192.0.2.2
      pai-worker: "true"
    - hostname: two
      hostip: 192.0.2.3
      pai-worker: "true"

# The end.
"""
FLOW = """\
machine-sku: {small: {mem: 16, cpu: {vcore: 4}}}
machine-list: [{hostname: head, hostip: 192.0.2.1, k8s-role: master},
  {hostname: one, hostip: 192.0.2.2, pai-worker: true}]  # Two of them.
"""
NEWCOMER = "machine-list:\n- {hostname: New, hostip: 192.0.2.9, machine-type: SMALL%s}\n"


def node_list(config, text):
    file = config.folder / "elsewhere/node-list.yaml"
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    return read_node_list(file, config, HeardProgress())


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("text", [BLOCKS, FLOW, MACHINE_LIST])
def test_adding_and_then_removing_gives_the_file_back(tmp_path, text, line_end):
    file, content = tmp_path / "layout.yaml", text.replace("\n", line_end).encode()
    file.write_bytes(content)
    config = load_configuration(tmp_path)
    newcomers = node_list(config, NEWCOMER % ", sshport: 2222, nodename: fresh")

    plan_listing(config, newcomers).write()
    grown = load_configuration(tmp_path)
    assert grown.machines == (*config.machines, *newcomers)
    assert newcomers[0].takes_jobs

    plan_unlisting(grown, newcomers).write()
    assert file.read_bytes() == content


def test_an_entry_has_only_what_the_defaults_do_not_say(tmp_path):
    config = load(tmp_path, BLOCKS)
    [newcomer] = node_list(config, NEWCOMER % ", username: admin, password: 'a: #b'")
    assert newcomer.login.key_file == tmp_path / "key"
    edit = plan_listing(config, [newcomer])
    [text] = edit.texts.values()
    assert text.count("admin") == text.count("keyfile-path") == 1
    assert edit.outcome.machines[-1].login.password == "a: #b"

    edit.write(has_secret=True)
    assert (tmp_path / "cluster-configuration.yaml").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("text", [BLOCKS, FLOW])
def test_a_new_type_is_listed_too(tmp_path, text):
    config = load(tmp_path, text)
    [entry] = node_list(config, NEWCOMER % "")
    hardware = Hardware("cpu8-mem31", 8, 32_000, "debian12", disk_gib=500)
    newcomer = replace(entry, hardware=hardware, login=usual_login(config, "new.example"))
    assert plan_listing(config, [newcomer]).outcome.machines[-1] == newcomer


def test_removal_keeps_the_comments_around_an_entry(tmp_path):
    config = load(tmp_path, BLOCKS)
    [text] = plan_unlisting(config, find_machines(config, ["ONE,192.0.2.3"])).texts.values()
    assert text == BLOCKS[: BLOCKS.index("    -\n")] + "\n# The end.\n"


def test_removal_takes_the_machine_out_of_pools_agents_and_disks(tmp_path):
    services = """\
        pools:
          both: {machines: [one, two]}  # Shared.
        agents:
          left: {machine: One, visible-gpus: "0"}
          right:
            machine: 192.0.2.2
            visible-gpus: "1"
        storage:
          disks:
            large: [/mnt/a]
            two: /mnt/b  # Stays.
    """
    config = load(tmp_path, services=services.rstrip(" "))
    plan_unlisting(config, find_machines(config, ["one"])).write()
    assert (tmp_path / "services-configuration.yaml").read_text() == (
        "pools:\n  both: {machines: [two]}  # Shared.\nagents:\n"
        "storage:\n  disks:\n    two: /mnt/b  # Stays.\n"
    )
    assert [agent.id for agent in load_configuration(tmp_path).services.agents] == ["two"]


@pytest.mark.parametrize("members", ["one", "[one]", "\n      - one"])
def test_a_pool_may_lose_its_last_machine(tmp_path, members):
    config = load(tmp_path, services=f"pools:\n  own:\n    machines: {members}\n")
    outcome = plan_unlisting(config, find_machines(config, ["one"])).outcome
    assert outcome.services.platform["pools"]["own"]["machines"] == []


def test_an_entry_that_others_draw_on_is_left_to_the_admin(tmp_path):
    text = MACHINE_LIST.replace("- {hostname: one", "- &gpu {hostname: one")
    config = load(tmp_path, text + "  - {<<: *gpu, hostname: three, hostip: 192.0.2.4}\n")
    [said] = refusals(plan_unlisting, config, find_machines(config, ["one"]))
    assert "cannot change this file safely" in said


def test_a_lone_machine_does_not_lose_its_roles_unnoticed(tmp_path):
    config = load(tmp_path, MACHINE_LIST[: MACHINE_LIST.index("  - {hostname: one")])
    [said] = refusals(plan_listing, config, node_list(config, NEWCOMER % ""))
    assert "only because it is alone" in said


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (NEWCOMER.replace("SMALL", "smal") % "", "node-list.yaml:2: There is no machine type"),
        (NEWCOMER % ", sshport: PORT", "node-list.yaml:2: "),
        ("machine-list: []", "node-list.yaml:1: "),
        ("", "machine-list"),
    ],
)
def test_a_bad_node_list_is_refused_at_its_line(tmp_path, text, expected):
    [said] = refusals(node_list, load(tmp_path), text)
    assert expected in said


def test_a_name_that_is_taken_is_refused(tmp_path):
    config = load(tmp_path)
    [said] = refusals(plan_listing, config, node_list(config, NEWCOMER.replace("New", "two") % ""))
    assert "cluster-configuration.yaml is left as it is: This machine is called `two`" in said


def test_a_mistyped_name_gets_a_guess(tmp_path):
    [said] = refusals(find_machines, load(tmp_path), ["heda"])
    assert "Did you mean `head`?" in said


@pytest.mark.parametrize(
    "text", [BLOCKS.replace(": ", ":\t").replace("  # Not", "\t# Not"), f"```yaml\n{BLOCKS}```\n"]
)
def test_a_file_that_can_be_read_can_be_edited(tmp_path, text):
    config = load(tmp_path, text)
    newcomers = node_list(config, NEWCOMER % "")
    assert plan_listing(config, newcomers).outcome.machines == (*config.machines, *newcomers)
