"""docs/dev-box.md, typed as it stands, with a real Docker engine on the master-to-be.

The tests follow one another on one lab.
"""

import re
import subprocess
from contextlib import contextmanager
from functools import partial

import pexpect
import pytest
import yaml

from pai_management.bundle import BundleRequest, build_bundle, host_architecture
from pai_management.images.building import Cookbook
from pai_management.lab import ssh_command
from pai_management.local_files import cache_folder
from pai_management.progress import Progress
from tests.support.dev_box import base_image_with_mirrors, stock_mirrors, use_hadoop, use_spark
from tests.support.installs import PROJECT
from tests.support.lab import run_on, running_lab

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(1200)]

MANUAL = (PROJECT / "docs/dev-box.md").read_text()
BUILD_AND_START, COPY_IN, SIX_LINES, *_, BUILD_ON_OWN_BASE = re.findall(
    r"(?s)```sh\n(.*?)```", MANUAL
)
START = BUILD_AND_START.partition("\n")[2]
ENTER, *DEPLOY = SIX_LINES.splitlines()
PROMPT = r"root@\S+:/\S*# "


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    return stock_mirrors(tmp_path_factory.mktemp("mirrors"))


@pytest.fixture(scope="module")
def lab():
    with running_lab(2, packages=["docker.io"]) as lab:
        yield lab


@pytest.fixture(scope="module")
def master(stock, lab):
    """With the image built, in a checkout that holds a quick-start file and so a password."""
    master = lab.machines[0]
    run_on(master, "systemctl start docker && mkdir paictl")
    files = "git ls-files -z --cached --others --exclude-standard"
    pipe(
        f"{files} | tar -c --null -T - --ignore-failed-read",
        PROJECT,
        master,
        "tar -x --no-same-owner -C paictl",
    )
    quick_start = yaml.safe_load(lab.quick_start.read_text())
    del quick_start["cluster-id"], quick_start["ssh-known-hosts"]
    run_on(master, "cat > paictl/quick-start.yaml", stdin=yaml.safe_dump(quick_start))

    with base_image_with_mirrors(stock, lab.host_address) as base:
        pipe(f"cat {base.name}", base.parent, master, "docker import - my-debian")
        run_on(master, f"cd paictl && {BUILD_ON_OWN_BASE}", timeout=600)
    return master


def pipe(source, folder, machine, sink):
    """From a shell command on the host into one on the machine."""
    with subprocess.Popen(source, shell=True, cwd=folder, stdout=subprocess.PIPE) as sender:
        subprocess.run(ssh_command(machine, [sink], root=True), stdin=sender.stdout, check=True)
    assert sender.returncode == 0


@contextmanager
def entered(machine):
    program, *arguments = ssh_command(machine, [ENTER], root=True, terminal=True)
    with pexpect.spawn(program, arguments, encoding="utf-8", timeout=600) as terminal:
        terminal.setwinsize(50, 200)
        terminal.expect(PROMPT)
        yield terminal


def type_in(terminal, line):
    """Returns what the command showed, once it has succeeded."""
    terminal.sendline(line)
    terminal.expect(PROMPT)
    shown = terminal.before
    terminal.sendline("echo status $?")
    terminal.expect(PROMPT)
    assert "status 0" in terminal.before, shown
    return shown


def test_the_image_holds_no_password_from_the_checkout(master):
    listing = run_on(master, "docker run --rm paictl/dev-box ls -A /pai/pai-management").stdout
    assert [name for name in listing.split() if "quick" in name] == ["quick-start.example.yaml"]


def test_the_six_lines_give_a_platform_and_leave_docker_running(master):
    run_on(master, f"cd paictl && {START}{COPY_IN}")
    # In place of the download that the lab does not allow.
    request = BundleRequest(host_architecture(), optional_images=frozenset({"hadoop"}))
    build_bundle(request, Progress())
    Cookbook(None).build("spark", Progress())
    run_on(master, "docker exec dev-box mkdir /root/.cache/paictl")
    unpack = "docker exec -i dev-box tar -x -C /root/.cache/paictl"
    pipe("tar -c bundle/notes bundle/blobs", cache_folder(), master, unpack)
    engine = run_on(master, "systemctl show -p MainPID docker containerd").stdout

    assert len(DEPLOY) == 5
    with entered(master) as terminal:
        shown = [type_in(terminal, line) for line in DEPLOY]
        assert "The portal is at http://" in shown[3]
        assert type_in(terminal, "kubectl get nodes").count(" Ready ") == 2
        pods = type_in(terminal, "kubectl get pods -n pai")
    assert re.search(r"rest-server\S+ +(\d)/\1 +Running", pods)
    assert "end-to-end-test" not in pods
    assert run_on(master, "systemctl show -p MainPID docker containerd").stdout == engine


@pytest.mark.parametrize(
    ("typed", "completed"),
    [("paictl cluster k8s-b", "ootup"), ("pai logo", "ut"), ("kubectl api-res", "ources")],
)
def test_tab_completes(master, typed, completed):
    with entered(master) as terminal:
        terminal.send(f"{typed}\t")
        terminal.expect_exact(typed)
        terminal.expect_exact(completed, timeout=60)


def test_hadoop_and_spark_are_set_up_at_their_first_use(master):
    with entered(master) as terminal:
        type_in(terminal, "paictl service start -p /cluster-configuration -n hadoop spark")
        use_hadoop(partial(type_in, terminal), workers=1)
        use_spark(partial(type_in, terminal))


def test_a_new_container_carries_on_from_the_volumes(lab, master):
    run_on(master, "docker stop dev-box")
    assert run_on(master, "docker wait dev-box").stdout != "137\n", "it had to be killed"
    run_on(master, f"docker rm dev-box && {START}")
    with entered(master) as terminal:
        type_in(terminal, f"ssh-keygen -F {lab.machines[1].address}")
        assert type_in(terminal, "kubectl get nodes").count(" Ready ") == 2
        assert "manual/dev-box.md" in type_in(terminal, "hadoop fs -ls manual")
        again = type_in(terminal, "cd / && paictl cluster k8s-bootup -p /cluster-configuration")
    assert "Nothing needed to change" in again
