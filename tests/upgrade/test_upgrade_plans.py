"""Which upgrades are allowed, and what is left to do of one that was interrupted."""

from dataclasses import replace

import pytest

from pai_formats.problems import PaiError
from pai_management.bundle import HostFile, Inventory
from pai_management.bundle.kubernetes_versions import parse_version
from pai_management.cluster.facts import KUBELET_KUBECONFIG
from pai_management.cluster.nodes import Node
from pai_management.cluster.preflight import releases
from pai_management.cluster.preflight.findings import Caution
from pai_management.cluster.steps.enrol import membership_of
from pai_management.cluster.target import Target
from pai_management.config import load_configuration
from pai_management.config.model import BundleSettings
from pai_management.machine_paths import BIN
from pai_management.progress import Progress
from pai_management.release import check_release, own_release
from pai_management.upgrade.folder import plan_folder_update
from pai_management.upgrade.planning import Options, check_health, make_plan
from pai_management.upgrade.versions import check_skew, resolve_version
from tests.support import imagined_machines as imagined
from tests.support.services import make_configuration

OLD, NEW = "1.33.4", "1.34.3"
KUBEADM = HostFile(f"{BIN}/kubeadm", 0o755, imagined.BUNDLE.files[0].blob)
BUNDLE = replace(imagined.BUNDLE, files=[*imagined.BUNDLE.files, KUBEADM])
BEGUN = {"upgrade": NEW}
THROUGH = BEGUN | {"upgraded-control-plane": NEW}


def node(name, version, *, is_ready=True):
    return Node(name, is_ready, "kubelet is silent", f"v{version}", "", frozenset(), {})


def cluster(*versions, masters=1, applied=(), other_nodes=(), source="packages"):
    """A survey of running machines. `applied` holds the records of the first few."""
    numbers = range(1, len(versions) + 1)
    machines = [imagined.machine(n, is_control_plane=n <= masters) for n in numbers]
    options = {"machines": machines, "bundle": BundleSettings(source)}
    hosts = imagined.target(*map(imagined.facts, numbers), **options).hosts
    nodes = [*(node(h.name, v) for h, v in zip(hosts, versions, strict=True)), *other_nodes]
    seen = [
        replace(
            host.facts,
            membership=replace(membership_of(host), kubernetes_version=version),
            paths=frozenset({KUBELET_KUBECONFIG, "/etc/kubernetes/manifests/kube-apiserver.yaml"}),
            nodes={each.name: each for each in nodes},
            applied=dict(enumerate(applied)).get(place, {}),
        )
        for place, (host, version) in enumerate(zip(hosts, versions, strict=True))
    ]
    return imagined.survey(*seen, **options)


def with_facts(survey, number, **changes):
    machine = survey.config.machines[number - 1]
    changed = replace(survey.facts[machine], **changes)
    return replace(survey, facts={**survey.facts, machine: changed})


def plan_for(survey):
    return make_plan(Target(survey, {"amd64": BUNDLE}))


def kubeadm_runs(plan):
    return [(host.name, run.summary.split()[-1]) for host, run in plan.control_planes.items()]


@pytest.mark.parametrize("text", ["1.34", " v1.34 ", "V1.34"])
def test_a_version_is_read_however_it_is_typed(text):
    assert parse_version(text) == "1.34"


@pytest.mark.parametrize("text", ["", "latest", "1", "2.0", "1.34.", "1.034", "1.34.3.1", "1.٣٤"])
def test_anything_else_is_no_version(text):
    with pytest.raises(PaiError, match="is not a Kubernetes version"):
        parse_version(text)


@pytest.mark.parametrize(
    ("survey", "wanted", "bundled", "version"),
    [
        (cluster(OLD), "1.34", None, NEW),
        (cluster(OLD), "1.34.1", None, "1.34.1"),
        (cluster(OLD), "1.34", "1.34.2", "1.34.2"),
        (cluster("1.34.1"), "1.34", None, NEW),
        (cluster("1.34.10"), "1.34", None, "1.34.10"),
        (cluster(OLD, applied=[{"upgrade": "1.34.1"}]), "1.34", None, "1.34.1"),
    ],
)
def test_a_minor_version_means_its_newest_patch_or_the_one_at_hand(
    survey, wanted, bundled, version
):
    assert resolve_version(survey, wanted, bundled) == version


@pytest.mark.parametrize(
    ("survey", "wanted", "refusal"),
    [
        (cluster(NEW), "1.33", "no way back"),
        (cluster(NEW), "1.34.1", "no way back"),
        (cluster(NEW), "1.35", "cannot install"),
        (cluster(OLD, applied=[BEGUN]), "1.33", "has begun"),
    ],
)
def test_a_version_that_cannot_be_reached_is_refused(survey, wanted, refusal):
    with pytest.raises(PaiError, match=refusal):
        resolve_version(survey, wanted)


def test_no_minor_version_is_skipped():
    (problem,) = check_skew(cluster("1.33.11", source="upstream"), "1.35.8")
    assert "one minor version at a time" in problem.cause
    assert "upgrade --to 1.34 " in problem.fix
    assert not list(check_skew(cluster(OLD, OLD), NEW))


def test_every_kubelet_must_fit_the_new_api_server():
    others = [node("ancient", "1.30.2"), node("lagging", "1.31.0"), node("ahead", "1.35.0")]
    found = {p.where: type(p) for p in check_skew(cluster(OLD, other_nodes=others), NEW)}
    assert found.pop("lagging") is Caution
    assert found.keys() == {"ancient", "ahead"}
    assert Caution not in found.values()


def test_a_node_that_is_not_ready_stops_the_start_but_not_the_end():
    silent = [node("node-2", OLD, is_ready=False)]
    (problem,) = check_health(cluster(OLD, OLD, other_nodes=silent))
    assert (problem.where, "kubelet is silent" in problem.cause) == ("node-2", True)
    assert not list(check_health(cluster(OLD, OLD, other_nodes=silent, applied=[BEGUN])))


def test_a_machine_that_has_not_joined_must_do_so_first():
    (problem,) = check_health(with_facts(cluster(OLD, OLD), 2, membership=None))
    assert problem.where == "node-2"
    assert "k8s-bootup" in problem.fix


def test_one_master_applies_the_upgrade_and_the_others_follow():
    plan = plan_for(cluster(OLD, OLD, OLD, OLD, masters=3))
    assert kubeadm_runs(plan) == [("node-1", "apply"), ("node-2", "node"), ("node-3", "node")]


def test_a_second_run_does_only_what_is_left():
    plan = plan_for(cluster(OLD, OLD, OLD, masters=3, applied=[THROUGH, THROUGH, BEGUN]))
    assert kubeadm_runs(plan) == [("node-3", "node")]
    plan = plan_for(cluster(NEW, OLD, NEW, applied=[THROUGH]))
    assert (kubeadm_runs(plan), [host.name for host in plan.drained]) == ([], ["node-2"])
    assert not plan_for(cluster(NEW, NEW, applied=[THROUGH])).is_empty
    assert plan_for(cluster(NEW, NEW)).is_empty


def test_kubelet_is_replaced_only_on_a_drained_machine_and_old_images_are_let_go():
    images = dict.fromkeys(["mirror.example/kube-proxy:0", "mirror.example/mine:0"], "sha256:0")
    plan = plan_for(with_facts(cluster(NEW, OLD), 2, inventory=Inventory({}, images, {})))
    ((staged, drained),) = zip(plan.staging.values(), plan.drained.values(), strict=True)
    assert [change.summary.split()[0] for change in staged] == ["install", "import"]
    assert staged[0].summary == "install kubeadm"
    summaries = [change.summary for change in drained]
    assert summaries[0] == "run kubeadm upgrade node"
    assert "install containerd, kubelet" in summaries
    assert not any("import" in summary or "membership" in summary for summary in summaries)
    (unpinning,) = (change for change in drained if "old version's images" in change.summary)
    assert "kube-proxy:0" in unpinning.script
    assert "mine" not in unpinning.script


def test_bootup_names_the_command_that_changes_the_version():
    (unfinished,) = releases.check_unfinished_upgrade(cluster(OLD, applied=[BEGUN]))
    (behind,) = releases.check_kubernetes_version(cluster(NEW, OLD), NEW)
    (stale_folder,) = releases.check_kubernetes_version(cluster(NEW, NEW), OLD)
    assert behind.where == "node-2"
    for problem in (unfinished, behind, stale_folder):
        assert problem.fix.endswith(f"paictl cluster upgrade --to {NEW} -p /config")


def test_only_a_newer_paictl_keeps_this_one_off():
    assert not [p for each in (None, "0.0.9", own_release()) for p in check_release(each)]
    (problem,) = releases.check_releases(cluster(NEW, NEW, applied=[{}, {"paictl": "10.0.0rc1"}]))
    assert "paictl 10.0.0rc1 manages this cluster" in problem.cause


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("kubernetes: {}\n", 'kubernetes: {kubernetes-version: "1.34"}\n'),
        (
            "# Ours.\r\nkubernetes:\r\n  Kubernetes_Version: v1.33.4  # Pinned.\r\n",
            '# Ours.\r\nkubernetes:\r\n  Kubernetes_Version: "1.34"  # Pinned.\r\n',
        ),
        ("kubernetes: {kubernetes-version: 1.34.3}", "kubernetes: {kubernetes-version: 1.34.3}"),
    ],
)
def test_the_version_is_set_and_the_rest_of_the_file_stays(tmp_path, before, after):
    make_configuration(tmp_path)
    file = tmp_path / "kubernetes-configuration.yaml"
    file.write_bytes(before.encode())
    config = load_configuration(tmp_path)
    facts = {machine: imagined.facts(1) for machine in config.machines}
    target = Target(replace(cluster(NEW), config=config, facts=facts), {"amd64": BUNDLE})
    update = plan_folder_update(target, Options("1.34"))
    assert [request.settings.kubernetes_version for request in update.unlocked] == [NEW]
    replace(update, unlocked=[]).write(Progress())
    assert file.read_bytes().decode() == after
