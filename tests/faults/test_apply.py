"""`cluster apply`, and two admins who share the configuration. Each test builds on the last."""

import base64
import zlib
from dataclasses import replace

import pytest
import yaml

from pai_management.config_sync import plan_push, read_copy
from pai_management.services import open_cluster
from tests.support.admin import Admin
from tests.support.config_files import refusals
from tests.support.job_texts import role
from tests.support.lab import run_on
from tests.support.lab_clusters import Blueprint
from tests.support.services import add_service, editing, states

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(2400)]

BLUEPRINT = Blueprint(machines=3)

LIST, SERVICES = "cluster-configuration.yaml", "services-configuration.yaml"
NOTHING = "Nothing to do"
WIKI = """\
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: wiki}
    data: {title: {{ settings.title }}}
    ---
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: wiki}
    spec:
      replicas: 1
      selector: {matchLabels: {app: wiki}}
      template:
        metadata: {labels: {app: wiki}}
        spec:
          terminationGracePeriodSeconds: 1
          containers:
            - name: wiki
              image: {{ images.python }}
              command: [sleep, infinity]
              envFrom: [{configMapRef: {name: wiki}}]
"""


def apply(admin, *arguments, **options):
    """With the wrapped lines joined."""
    return " ".join(admin.paictl("cluster", "apply", *arguments, **options).stdout.split())


def set_wiki(admin, **settings):
    with editing(admin.folder / SERVICES) as file:
        file["wiki"] = file.get("wiki", {}) | settings


def wiki_title(admin):
    return admin.kubectl("-n", "pai", "exec", "deployment/wiki", "--", "printenv", "title").strip()


def pods(admin):
    return {pod["metadata"]["uid"] for pod in admin.get("pods", "-n", "pai")["items"]}


def labels(admin):
    return {n["metadata"]["name"]: n["metadata"]["labels"] for n in admin.get("nodes")["items"]}


def test_a_settled_cluster_needs_nothing_and_no_answer(admin):
    apply(admin, "--yes")
    before = pods(admin)
    assert NOTHING in apply(admin)
    assert pods(admin) == before


def test_the_plan_comes_first_and_nothing_happens_without_a_yes(admin):
    declared = {"optional": True, "images": ["python"], "prerequisite": ["cluster-configuration"]}
    add_service(admin.folder, "wiki", WIKI, declared)
    set_wiki(admin, enabled=True, title="first")
    before = pods(admin)
    assert "would start wiki" in apply(admin, "--dry-run")
    declined = apply(admin, stdin="n\n", check=False)
    assert f"This is the cluster of {admin.folder}. Go on?" in declined
    assert "nothing was changed" in declined
    assert pods(admin) == before

    apply(admin, stdin="y\n")
    assert wiki_title(admin) == "first"
    assert NOTHING in apply(admin)


def test_a_changed_setting_reaches_its_service_and_no_other(admin):
    before = pods(admin)
    set_wiki(admin, title="second")
    said = apply(admin, "--yes")
    assert "The service wiki would update ConfigMap wiki would restart Deployment wiki" in said
    assert said.count("The service ") == 1
    assert wiki_title(admin) == "second"
    assert len(pods(admin) - before) == 1


def test_what_was_changed_by_hand_is_put_back(admin, machines):
    admin.kubectl("-n", "pai", "scale", "deployment/wiki", "--replicas=0")
    assert "would update Deployment wiki" in apply(admin, "--yes")
    assert wiki_title(admin) == "second"
    run_on(machines[-1], "rm /etc/paictl/registries/*/hosts.toml")
    assert f"would write the registries' settings on {machines[-1].name}" in apply(admin, "--yes")
    run_on(machines[-1], "ls /etc/paictl/registries/*/hosts.toml")


def test_a_service_is_switched_off_and_on_again(admin):
    set_wiki(admin, enabled=False)
    assert "would stop wiki" in apply(admin, "--yes")
    assert states(admin)["wiki"] == "off"
    assert NOTHING in apply(admin)
    set_wiki(admin, enabled=True)
    assert "would start wiki" in apply(admin, "--yes")
    assert states(admin)["wiki"] == "ready"


def test_another_kubernetes_version_points_to_upgrade(admin):
    file = admin.folder / "kubernetes-configuration.yaml"
    lock = admin.folder / "bundle-lock.json"
    before = file.read_text(), lock.read_text()
    with editing(file) as contents:
        contents["kubernetes"]["kubernetes-version"] = "1.33"
    said = apply(admin, "--yes", check=False)
    file.write_text(before[0])
    assert "paictl cluster upgrade" in said
    assert lock.read_text() == before[1]


@pytest.fixture(scope="module")
def second(tmp_path_factory):
    """Has an account of their own on the machines, a key, and nothing else."""
    home = tmp_path_factory.mktemp("second")
    return Admin(home / "ours", home)


def test_a_second_admin_with_only_ssh_pulls_and_runs_commands(admin, second, machines):
    second.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
    for machine in machines:
        run_on(
            machine,
            "id second || useradd -m -p '*' second; mkdir -p ~second/.ssh\n"
            "cat > ~second/.ssh/authorized_keys\n"
            "echo 'second ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/second",
            stdin=(second.home / "key.pub").read_text(),
        )
    pull = ("config", "pull", "--from", f"second@{machines[0].address}", "--key", "key")
    assert "No configuration has been pushed" in second.paictl(*pull, check=False).stdout

    assert "Pushed revision 1" in admin.paictl("config", "push").stdout
    secret = admin.get("-n", "kube-system", "secret", "paictl-configuration")
    stored = zlib.decompress(base64.b64decode(secret["data"]["folder.json.zlib"])).decode()
    assert admin.config.master.login.password not in stored
    get_id = (*admin.program, "config", "get-id", "-c", admin.config.kubeconfig)
    assert admin.run(*get_id).stdout == "lab\n"

    second.paictl(*pull)
    assert second.config.master.login.username == "second"
    assert second.password == admin.password
    # With no -p: the pull's folder is the one last used.
    status = second.run("env", "-u", "PAI_CONFIG", *second.program, "cluster", "status").stdout
    assert f"Configuration: {second.folder} (last used)" in status
    assert NOTHING in apply(second)


def test_neither_admin_undoes_the_others_change(admin, second):
    with open_cluster(admin.config) as cluster:
        unaware = plan_push(admin.config, read_copy(cluster.api))
        set_wiki(second, title="by-the-second")
        assert "Pushed revision 2" in apply(second, "--yes")
        # As if the other's push had come between this one's reading and its writing.
        late = replace(unaware, changed=[SERVICES])
        assert "at the same moment" in refusals(late.carry_out, cluster.api)[0]

    assert f"lacks the changes to {SERVICES}" in apply(admin, "--yes", check=False)
    assert admin.paictl("config", "push", check=False).returncode == 1
    assert wiki_title(admin) == "by-the-second"
    login = admin.config.master.login
    admin.paictl("config", "pull")
    assert admin.config.master.login == login
    assert NOTHING in apply(admin)


def test_a_machine_is_removed_and_added_and_roles_change(admin, machines, researcher):
    master, last = machines[0], machines[-1]
    listed = yaml.safe_load((admin.folder / LIST).read_text())["machine-list"]
    with editing(admin.folder / LIST) as file:
        del file["machine-list"][-1]
    assert f"No longer listed: {last.name}" in apply(admin, "--yes")
    assert last.name not in labels(admin)
    assert run_on(last, "test -e /etc/paictl", check=False).returncode == 1
    assert "certificates" not in run_on(last, "systemctl list-timers --all").stdout
    assert NOTHING in apply(admin)

    with editing(admin.folder / LIST) as file:
        file["machine-list"] = [listed[0] | {"pai-worker": "false"}, *listed[1:]]
    said = apply(admin, "--yes")
    assert f"({master.address}) would give it no more jobs" in said
    assert "would join the cluster" in said
    workers = {name for name, own in labels(admin).items() if "pai-worker" in own}
    assert workers == {machine.name for machine in machines[1:]}
    assert NOTHING in apply(admin)
    assert researcher.run(role("true")).succeeded
