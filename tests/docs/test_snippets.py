"""Each file that the manual shows is taken by the reader that it is meant for."""

import ast
import re

import pytest
import yaml
from click.testing import CliRunner
from pyrage import x25519

from pai_formats.experiments import parse_experiment
from pai_formats.jobs import parse_job
from pai_formats.rosters import parse_roster
from pai_management.bundle.recipes import read_recipes
from pai_management.cli.main import paictl
from pai_management.config.node_list import read_node_list
from pai_management.images.recipes import read_job_recipes
from pai_management.progress import Progress
from tests.support import manual
from tests.support.config_files import load, quick_start_of
from tests.support.examples import EXAMPLES
from tests.support.sshd import make_key

MACHINES = """\
machine-sku:
  plain: {mem: 64, cpu: {vcore: 16}}
  cards: {mem: 256, cpu: {vcore: 48}, gpu: {type: A100, count: 4}}
machine-list:
  - {hostname: head, hostip: 192.0.2.100, machine-type: plain, k8s-role: master}
""" + "".join(
    f"  - {{hostname: gpu-{n}, hostip: 192.0.2.{n}, machine-type: cards, pai-worker: true}}\n"
    for n in range(1, 9)
)


def snippets(language):
    return [
        pytest.param(page, block.text, id=f"{manual.name_of(page)}:{number}")
        for page in manual.PAGES
        for number, block in enumerate(manual.blocks(page), 1)
        if block.language == language
    ]


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def render_service(page, folder):
    """Its files are several snippets, each of which starts with its path."""
    load(folder, MACHINES)
    for path, text in re.findall(r"(?s)```yaml\n# (?:In )?(\S+/\S+)\n(.*?)```", page.read_text()):
        write(folder / path.removeprefix("DIR/").replace("service_templates", "services"), text)
    read_recipes(folder)
    [service] = (folder / "services").iterdir()
    result = CliRunner().invoke(paictl, ["service", "render", "-p", folder, "-n", service.name])
    assert "kind: Deployment" in result.output, result.exception


def with_own_keys(text, home):
    """The reader has keys where the manual names them, and writes out those that it cuts short."""
    (home / ".ssh").mkdir()
    make_key(home / ".ssh/id_ed25519")
    text = text.replace("ssh-ed25519 AAAA…", (home / ".ssh/id_ed25519.pub").read_text().strip())
    return text.replace("age1…", str(x25519.Identity.generate().to_public()))


@pytest.mark.parametrize(("page", "text"), snippets("yaml"))
def test_yaml(page, text, tmp_path, monkeypatch):
    if re.match(r"# (DIR/services|service_templates)/", text) or "wiki:" in text:
        render_service(page, tmp_path)
        return
    monkeypatch.setenv("HOME", str(tmp_path))
    text = with_own_keys(text, tmp_path)
    keys = yaml.safe_load(text).keys()
    if "machines" in keys:
        assert not quick_start_of(tmp_path, text).warnings
    elif "machine-list" in keys:
        write(tmp_path / "nodes.yaml", text)
        read_node_list(tmp_path / "nodes.yaml", load(tmp_path, MACHINES), Progress())
    elif "searcher" in keys:
        assert not parse_experiment(text, page.name).warnings
    elif keys & {"taskRoles", "extras"}:
        job = text if "taskRoles" in keys else (EXAMPLES / "hello.yaml").read_text() + text
        assert not parse_job(job, page.name).warnings
    elif ".image.yaml" in text:
        write(tmp_path / "services/own/own.image.yaml", text)
        write(tmp_path / "services/own/requirements.txt", "")
        read_recipes(tmp_path)
    elif "extends" in keys:
        write(tmp_path / "images/own.yaml", text)
        read_job_recipes(tmp_path, [])
    elif "kubernetes" in keys:
        assert not load(tmp_path, MACHINES, kubernetes=text).warnings
    elif keys != {"template"}:  # A piece of a manifest, which only Kubernetes can judge.
        assert not load(tmp_path, MACHINES, services=text).warnings


@pytest.mark.parametrize(("page", "text"), snippets("csv"))
def test_csv(page, text):
    assert not parse_roster(text.encode(), page.name).ignored_columns


@pytest.mark.parametrize(("page", "text"), snippets("python"))
def test_python(page, text):
    ast.parse(text, page.name)
