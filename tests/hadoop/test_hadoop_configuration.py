"""From the admin's files to Hadoop's: what is on, how large it is, and what it is told."""

from xml.etree import ElementTree

import pytest

from pai_formats.health.objects import pod_template
from pai_management.config import load_configuration, write_configuration
from pai_management.services import Selection, in_use, load_catalog, select
from pai_management.services.hadoop import configuration_files
from pai_management.services.manifests import WORKLOADS
from pai_management.services.selection import plan_start
from tests.support.config_files import (
    MACHINE_LIST,
    HeardProgress,
    described,
    generate,
    load,
    quick_start_of,
    refusals,
    seen_machines,
)
from tests.support.services import rendered

CATALOG = load_catalog()
HDFS = {"hadoop-name-node", "hadoop-data-node"}
YARN = {"hadoop-resource-manager", "hadoop-node-manager", "hadoop-jobhistory"}
THREE = "machines: [192.0.2.1-3]"


def started(config, *names, skipped=(), have_run=()):
    selection = select(CATALOG, names, skipped)
    plan = plan_start(in_use(CATALOG, config, selection, have_run), selection, {})
    return set(plan.names) & (HDFS | YARN)


def properties(config, file):
    root = ElementTree.fromstring(configuration_files(config)[file])
    return {entry.findtext("name"): entry.findtext("value") for entry in root}


def containers(config, service):
    """The server's container, by the type of machine that it runs on."""
    pods = [pod_template(m)["spec"] for m in rendered(config, service) if m["kind"] in WORKLOADS]
    return {pod["nodeSelector"].get("pai/machine-type"): pod["containers"][0] for pod in pods}


def variable(container, name):
    return next(entry["value"] for entry in container["env"] if entry["name"] == name)


def test_a_folder_that_says_nothing_of_hadoop_gets_none(tmp_path):
    config = load(tmp_path)
    assert started(config) == set()
    assert in_use(CATALOG, config, Selection()).keys().isdisjoint(HDFS | YARN)
    assert not config.services.platform["hdfs"]["is_configured"]


def test_it_starts_when_enabled_or_named_or_once_it_has_run(tmp_path):
    config = load(tmp_path)
    assert started(config, "hadoop") == HDFS | YARN
    assert started(config, "hdfs") == started(config, have_run=["hadoop-data-node"]) == HDFS
    enabled = load(tmp_path, services="hadoop: {Enabled: yes}")
    assert started(enabled) == HDFS | YARN
    assert started(enabled, skipped=["yarn"]) == HDFS


def test_a_mistyped_group_gets_the_nearest():
    [refusal] = refusals(select, CATALOG, ["hadop"])
    assert "Did you mean hadoop?" in refusal


def test_openpais_section_turns_nothing_on_and_keeps_its_virtual_clusters(tmp_path):
    config = load(
        tmp_path,
        services="""
        hadoop:
          custom-hadoop-binary-path: /pathHadoop/hadoop-2.9.0.tar.gz
          hadoop-version: 2.9.0
          virtualClusters: {default: {capacity: 40}, vision: {capacity: 60}}
        hadoop-data-node: {storage_path: "/a,/b"}
        """,
    )
    assert started(config) == set()
    assert "vision" in config.services.platform["virtual_clusters"]
    version, path = described(config.warnings)
    assert "`hadoop.enabled: true` turns on" in version
    assert "under `cluster.data-path`" in path


@pytest.mark.parametrize(
    ("text", "memory_mib", "is_on", "said"),
    [
        (THREE, 7700, True, "Hadoop is on, since the machines have the memory."),
        (THREE, 4096, False, "it wants 8 GiB on a master, and node-0 has 4.0 GiB"),
        ("machines: [192.0.2.1]", 8192, False, "it wants 16 GiB on a master and worker"),
    ],
)
def test_a_generated_configuration_follows_the_memory_and_says_so(
    tmp_path, text, memory_mib, is_on, said
):
    progress = HeardProgress()
    config = generate(tmp_path, text, [{"memory_mib": memory_mib}], progress=progress)
    assert started(config) == (HDFS | YARN if is_on else set())
    assert any(said in note for note in progress.notes)


@pytest.mark.parametrize(("memory_mib", "asked"), [(64_000, False), (2048, True)])
def test_the_admin_may_overrule_the_memory(tmp_path, memory_mib, asked):
    quick_start = quick_start_of(tmp_path, THREE)
    seen = seen_machines(quick_start, [{"memory_mib": memory_mib}])
    write_configuration(quick_start, seen, tmp_path / "out", False, None, HeardProgress(), asked)
    assert load_configuration(tmp_path / "out").services.hadoop.is_enabled is asked


def test_replication_is_two_where_there_are_two_workers(tmp_path):
    assert properties(load(tmp_path), "hdfs-site.xml")["dfs.replication"] == "2"
    one_worker = MACHINE_LIST.rstrip().rpartition("\n")[0]
    assert properties(load(tmp_path, one_worker), "hdfs-site.xml")["dfs.replication"] == "1"
    [warning] = described(load(tmp_path, services="hadoop: {replication: 3}").warnings)
    assert "3 copies need as many workers, and the list has 2." in warning


def test_heaps_follow_each_machines_memory(tmp_path):
    config = load(tmp_path)
    data_nodes = containers(config, "hadoop-data-node")
    assert "-Xmx256m" in variable(data_nodes["small"], "HADOOP_OPTS")
    assert "-Xmx1024m" in variable(data_nodes["large"], "HADOOP_OPTS")
    assert "-Xmx1024m" in variable(containers(config, "hadoop-name-node")[None], "HADOOP_OPTS")
    chosen = load(tmp_path, services="hadoop: {name-node-heap: 3Gi}")
    assert "-Xmx3072m" in variable(containers(chosen, "hadoop-name-node")[None], "HADOOP_OPTS")


def test_yarns_slice_is_requested_of_kubernetes_and_costs_jobs_only_whole_cores(tmp_path):
    config = load(tmp_path, services="hadoop: {yarn-percent: 20}")
    managers, data_nodes = (
        containers(config, f"hadoop-{n}") for n in ("node-manager", "data-node")
    )

    def requested(container, kind):
        return int(container["resources"]["requests"][kind].rstrip("mMi"))

    for kind, cores, memory in (("small", 0, 3072), ("large", 3, 13056)):
        manager = managers[kind]
        assert requested(manager, "cpu") + requested(data_nodes[kind], "cpu") == cores * 1000
        assert variable(manager, "YARN_MEMORY") == str(memory)
        assert memory < requested(manager, "memory") <= memory + 1024
        assert manager["resources"]["limits"] == {
            "cpu": str(cores or 1),
            "memory": manager["resources"]["requests"]["memory"],
        }


def test_the_admins_properties_reach_the_right_file_as_text(tmp_path):
    config = load(
        tmp_path,
        services="""
        hadoop:
          properties:
            dfs.replication: 1
            dfs.permissions.enabled: false
            yarn.scheduler.capacity.root.queues: default,night
            yarn.app.mapreduce.am.env: A=</value>&
            fs.trash.interval: 1440
        """,
    )
    assert properties(config, "hdfs-site.xml")["dfs.replication"] == "1"
    assert properties(config, "hdfs-site.xml")["dfs.permissions.enabled"] == "false"
    assert "default,night" in properties(config, "capacity-scheduler.xml").values()
    assert properties(config, "mapred-site.xml")["yarn.app.mapreduce.am.env"] == "A=</value>&"
    assert properties(config, "core-site.xml")["fs.trash.interval"] == "1440"


@pytest.mark.parametrize(
    "line",
    ["yarn-percent: 95", "replication: 0", "name-node-heap: 1Mi", "properties: {a b: c}"],
)
def test_a_bad_value_is_refused_at_its_line(tmp_path, line):
    [refusal] = refusals(load, tmp_path, services=f"hadoop:\n  {line}\n")
    assert refusal.startswith("services-configuration.yaml:2:")
