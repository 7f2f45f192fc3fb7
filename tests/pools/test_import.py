import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from pai_formats.documents import parse_yaml
from pai_formats.problems import PaiError
from pai_management.cli.config import config as config_command
from pai_management.config import load_configuration
from pai_management.config.splicing import splice
from pai_platform.settings import Settings
from tests.support.config_files import described, load

SERVICES = """\
# Ask the office before changing this.
rest_server:
    default-pai-admin-password: 012345   # as on the board
Pools:
    A100:   # bought in May
        Fit: best  # for now

# The gateway.
pylon: {port: 81}
"""
MASTER = """\
resource_manager:
  scheduler: {type: fair_share, fitting_policy: worst}
  default_gpu_resource_pool: old
  default_compute_resource_pool: A100
  default_cpu_resource_pool: 2080_Ti
resource_pools:
  - pool_name: A100
    max_aux_containers_per_agent: 10
  - pool_name: 2080_Ti
    description: "Old cards: # shared"
    scheduler: {type: priority}
    task_container_defaults: {image: {gpu: old/cuda:1}}
task_container_defaults: {image: any/image:1}
db: {password: hunter2}
port: 8090
"""
LEFT = "master_host: m\nagent_id: left\nresource_pool: A100\nvisible_gpus: 0,1\nslot_type: gpu\n"
RIGHT = "agent_id: right\nresource_pool: 2080_Ti\nvisible_gpus: 2\n"


@pytest.fixture
def services(tmp_path):
    load(tmp_path, services=SERVICES)
    return tmp_path / "services-configuration.yaml"


def run_import(services, master, *agents, more=(), encoding="utf-8", newline=None):
    """Each file is a path, or its text."""
    arguments = ["import", "-p", services.parent, *more, *["--machine", "one"] * len(agents)]
    for index, file in enumerate([master, *agents]):
        if isinstance(text := file, str):
            file = services.with_name(f"agent-{index}.yaml" if index else "master.yaml")
            file.write_text(text, encoding, newline=newline)
        arguments += ["--agent" if index else "--master", file]
    return CliRunner().invoke(config_command, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("saved", [{}, {"encoding": "utf-16", "newline": "\r\n"}])
def test_pools_and_agents_arrive_and_the_admins_text_stays(services, saved):
    result = run_import(services, MASTER, LEFT, RIGHT, **saved)
    settings = Settings.model_validate(load_configuration(services.parent).services.platform)
    a100, old = settings.pools["A100"], settings.pools["2080_Ti"]
    assert (a100.scheduler, a100.fit, a100.preemption) == ("fair-share", "worst", True)
    assert (old.scheduler, old.fit, old.preemption) == ("priority", "best", False)
    assert (old.default_priority, old.description) == (42, "Old cards: # shared")
    assert (old.default_images["cuda"], old.default_images["cpu"]) == ("old/cuda:1", "any/image:1")
    assert dict(settings.default_pools) == {"compute": "A100", "aux": "2080_Ti"}
    assert [(name, a.pool, a.slot_type, a.share) for name, a in settings.agents.items()] == [
        ("left", "A100", "cuda", 2),
        ("right", "2080_Ti", "auto", 1),
    ]

    text = services.read_text()
    changed = [line for line in SERVICES.splitlines() if line not in text.splitlines()]
    assert changed == ["        Fit: best  # for now", "pylon: {port: 81}"]
    assert "Fit: worst  # for now" in text
    assert "# The gateway.\npylon: {port: 81, det-port: 8090}" in text
    assert set(
        re.findall(
            r"(\S+):(\d+): `(\w+)` is ignored", result.stderr.replace(str(services.parent), "")
        )
    ) == {
        ("/master.yaml", "8", "max_aux_containers_per_agent"),
        ("/master.yaml", "14", "db"),
        ("/agent-1.yaml", "1", "master_host"),
    }
    assert "hunter2" not in result.output
    assert "nothing to add" in run_import(services, MASTER, LEFT, RIGHT).stdout
    assert services.read_text() == text


def test_a_dry_run_writes_nothing(services):
    assert "2080_Ti" in run_import(services, MASTER, more=["--dry-run"]).stdout
    assert services.read_text() == SERVICES


@pytest.mark.parametrize(
    ("master", "agents", "expected"),
    [
        (MASTER, [LEFT, RIGHT.replace(": 2\n", ": 1\n")], "Card 1 of one is given to both"),
        (MASTER, [LEFT, RIGHT.replace("right", "left")], "agent-2.yaml:1: There is already"),
        (MASTER, ["", "resource_pool: A100"], "already an agent `one`"),
        (MASTER, ["agent_id: two"], "already an agent `two`, on two"),
        (MASTER, ["resource_pool: A10"], "agent-1.yaml:1: There is no pool `A10`"),
        (MASTER, ["visible_gpus: 0;1"], "agent-1.yaml:1: `visible_gpus`"),
        (MASTER.replace("fair_share", "round_robin"), [], "master.yaml:2: "),
        (MASTER.replace("name: 2080_Ti", "name: A100"), [], "master.yaml:9: The pool `A100` is"),
        (MASTER.replace("pool: A100", "pool: H100"), [], "There is no pool `H100`"),
        (LEFT, [], "none of the keys of a master's file"),
        ("- a list", [], "should be `key: value` lines"),
        (Path("/nowhere/master.yaml"), [], "No such file"),
    ],
)
def test_an_error_changes_nothing(services, master, agents, expected):
    with pytest.raises(PaiError) as raised:
        run_import(services, master, *agents)
    assert expected in described(raised.value.problems)[0]
    assert services.read_text() == SERVICES


def test_an_anchor_is_not_changed_behind_the_admins_back(services):
    text = "pools:\n  A100: &usual {fit: best}\n  other: *usual\n"
    services.write_text(text)
    with pytest.raises(PaiError, match="cannot change this file safely"):
        run_import(services, MASTER)
    assert services.read_text() == text


def test_determineds_own_files_are_read(samples, tmp_path):
    masters, agents = (sorted(samples.glob(f"determined/{k}--*")) for k in ("master", "agent"))
    assert masters
    for master, agent in zip(masters, agents, strict=True):
        load(tmp_path, services="")
        said = run_import(tmp_path / "services-configuration.yaml", master, agent).stderr
        assert "`db` is ignored" in said
        assert not re.search("Did you mean|no key that", said)
        (listed,) = (a for a in load_configuration(tmp_path).services.agents if a.is_listed)
        assert listed.id == (parse_yaml(agent.read_text(), "").data or {}).get("agent_id", "one")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# only a comment",
        "---\n",
        "---\nx: 1\n...\n",
        "  x: 1",
        "{x: 1}",
        "agents:",
        "agents:   # none yet\nx: 1",
        "agents: null",
        "agents: {}",
        "agents:\n  a:\n    visible-gpus:\n    - 0\n    - 1\n    pool:\nx: 1",
        "agents:\n  a: {visible_gpus: [0], pool: 'é 😀'}\n  # b is away\n",
        "agents:\n  b:\n    note: |\n      text\n\nx: 1",
    ],
)
def test_splicing_into_any_layout(text):
    spliced = splice(text, {"agents": {"a": {"visible-gpus": "2,3", "pool": "1e4", "share": None}}})
    before, after = (parse_yaml(each, "").data or {} for each in (text, spliced))
    agent = {key.replace("_", "-"): value for key, value in after["agents"].pop("a").items()}
    assert agent == {"visible-gpus": "2,3", "pool": "1e4"}
    others = {key: value for key, value in (before.get("agents") or {}).items() if key != "a"}
    assert after == before | {"agents": others}
    assert re.findall("#.*", spliced) == re.findall("#.*", text)
