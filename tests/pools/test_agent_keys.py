import pytest

from pai_formats.gpus import Share
from pai_management.agents import to_bring_down, to_bring_up
from pai_management.agents.applying import agents_to_drain
from pai_management.config.editing import plan_edit
from pai_platform.settings import Agent, Settings
from tests.support.config_files import MACHINE_LIST, described, load, refusals

SPLIT = """\
pools:
  128c256t_1536_6000Ada: {scheduler: priority, default-images: {cuda: own/cuda:1}}
  007: {fit: worst}
default-pools: {compute: 128c256t_1536_6000Ada, aux: 007}
default-images: {cuda: all/cuda:1, rocm: all/rocm:1}
agents:
  left: {machine: ONE, pool: 128c256t_1536_6000Ada, visible_gpus: "0, 1,2"}
  right: {machine: 192.0.2.2, visible-gpus: [0323617004258]}
  cores: {machine: one, pool: 007, slot-type: CPU, share: 4}
"""


def test_a_split_machine_reaches_the_platform_and_the_device_plugin(tmp_path):
    config = load(tmp_path, services=SPLIT)
    settings, ada = Settings.model_validate(config.services.platform), "128c256t_1536_6000Ada"
    assert settings.agents == {
        "left": Agent(machine="one", pool=ada, gpu_resource="gpu.pai/left", share=3),
        "right": Agent(machine="one", gpu_resource="gpu.pai/right"),
        "cores": Agent(machine="one", pool="007", slot_type="cpu", share=4),
    }
    assert dict(settings.default_pools) == {"compute": ada, "aux": "007"}
    assert settings.pools[ada].default_images == {"cuda": "own/cuda:1", "rocm": "all/rocm:1"}
    assert config.gpu_shares(config.machines[1]) == (
        Share("left", "gpu.pai/left", ("0", "1", "2")),
        Share("right", "gpu.pai/right", ("0323617004258",)),
    )
    assert config.warnings == ()


def on_one(keys):
    return f"{{machine: one, {keys}}}"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("visible-gpus: '0,1'", "b: " + on_one("visible-gpus: 01"), "to both `a` and `b`"),
        ("visible-gpus: '3B:00.0'", "b: " + on_one("visible-gpus: '0000:3b:00.0'"), "to both"),
        ("visible-gpus: 0", "b: " + on_one(""), "`b` takes all the cards of one"),
        ("", "a: {machine: two}", "The key `a` is already set"),
        ("", "A: {machine: two}", "already an agent `a`, on one"),
        ("", "two: " + on_one("slot-type: cpu"), "already an agent `two`, on two"),
        ("", "b: {machine: head}", "No machine that takes jobs is called `head`"),
        ("", "b: {machine: two, pool: defalt}", "Did you mean `default`?"),
        ("", "b: {machine: two, visible-gpus: 0}", "has no `gpu`"),
        ("", "b: " + on_one("slot-type: cpu, visible-gpus: 1"), "takes no cards"),
        ("", "b: " + on_one("slot-type: rocm"), "Write `cuda`"),
        ("", "b: " + on_one("visible-gpus: '1,1'"), "listed twice"),
        ("", "b: " + on_one("visible-gpus: '0-3'"), "is not a card's index"),
    ],
)
def test_a_bad_agent_is_named_at_its_line(tmp_path, first, second, expected):
    (refusal,) = refusals(load, tmp_path, services=f"agents:\n  a: {on_one(first)}\n  {second}")
    assert refusal.startswith("services-configuration.yaml:3: ")
    assert expected in refusal


def test_amds_cards_cannot_be_picked(tmp_path):
    amd = MACHINE_LIST.replace("count: 4", "count: 4, resource: amd.com/gpu")
    services = "agents: {a: {machine: one, visible-gpus: 0}}"
    assert "ROCm's device plugin" in refusals(load, tmp_path, amd, services=services)[0]


def test_each_agent_needs_a_core(tmp_path):
    services = "agents:\n" + "".join(f"  a{n}: {{machine: two}}\n" for n in range(5))
    assert "5 agents, and cores for only 4" in refusals(load, tmp_path, services=services)[0]


def test_an_empty_pool_draws_a_warning(tmp_path):
    (warning,) = described(load(tmp_path, services="pools: {a: {fit: best}}").warnings)
    assert "The pool `a` has no machines" in warning


def drained(config, changes):
    return [agent.id for agent in agents_to_drain(config, plan_edit(config, changes).outcome)]


def test_only_what_changes_is_drained(tmp_path):
    config = load(tmp_path, services=SPLIT)
    assert drained(config, to_bring_down(config, ["LEFT", "two"])) == ["two", "left"]
    assert len(drained(config, to_bring_down(config, []))) == 4
    assert drained(config, to_bring_up(config, "left", None, {"visible-gpus": "0"})) == ["left"]
    assert drained(config, to_bring_up(config, "new", "one", {"visible-gpus": "3"})) == []
    assert drained(config, to_bring_up(config, "new", "two", {})) == ["two"]
    assert drained(config, to_bring_up(config, None, "two", {})) == []


def test_an_agent_that_is_down_leaves_its_cards_to_others(tmp_path):
    config = load(tmp_path, services=SPLIT)
    newcomer = to_bring_up(config, "new", "one", {"visible-gpus": "0"})
    assert "given to both `left` and `new`" in refusals(plan_edit, config, newcomer)[0]
    for changes in (to_bring_down(config, ["left"]), newcomer):
        edit = plan_edit(config, changes)
        edit.write()
        config = edit.outcome
    assert [share.agent for share in config.gpu_shares(config.machines[1])] == ["right", "new"]
    assert "given to both" in refusals(plan_edit, config, to_bring_up(config, None, None, {}))[0]


def test_wishes_that_name_nothing_are_refused(tmp_path):
    config = load(tmp_path, services=SPLIT)
    assert "Did you mean `left`?" in refusals(to_bring_down, config, ["lfet"])[0]
    assert "give its --machine" in refusals(to_bring_up, config, "new", None, {})[0]
    assert "already an agent `left`, on one" in refusals(to_bring_up, config, "left", "two", {})[0]
