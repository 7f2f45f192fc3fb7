"""Hadoop's configuration files. The servers and every client read the same ones."""

from collections.abc import Mapping
from xml.etree import ElementTree

from pai_management.config import Configuration
from pai_management.config.hadoop_keys import NAME_NODE_PORT, WEBHDFS_PORT
from pai_management.services.catalog import BUILT_IN
from pai_management.services.hadoop.sizes import CONTAINER_STEP, worker_sizes

Properties = Mapping[str, object]

EXCLUDED = "excluded"
"""In the name node's folder: the addresses of the data nodes that are being decommissioned."""

# What differs between machines comes from the pod's variables, which Hadoop itself fills in.
_OWN_ADDRESS = "${env.HOST_IP:-0.0.0.0}"
_DATA = "${env.HADOOP_DATA:-/data}"
_MAPREDUCE_MASTER_PORTS = "13600-13699"

# By how a property's name begins. The first that fits is taken.
_FILES = {
    "hdfs-site.xml": ("dfs.",),
    "mapred-site.xml": ("mapred", "yarn.app.mapreduce."),
    "capacity-scheduler.xml": ("yarn.scheduler.capacity.",),
    "yarn-site.xml": ("yarn.",),
    "core-site.xml": ("",),
}


def configuration_files(config: Configuration) -> dict[str, str]:
    """The contents of HADOOP_CONF_DIR. They hold no secret."""
    properties = {**_hdfs(config), **_yarn(config), **_mapreduce(config)}
    left = properties | dict(config.services.hadoop.properties)
    files = {"log4j.properties": (BUILT_IN / "hadoop/log4j.properties").read_text()}
    for file, beginnings in _FILES.items():
        files[file] = _xml({n: left.pop(n) for n in sorted(left) if n.startswith(beginnings)})
    return files


def _hdfs(config: Configuration) -> Properties:
    master = config.platform_master.address
    workers = sum(machine.takes_jobs for machine in config.machines)
    return {
        "fs.defaultFS": f"hdfs://{master}:{NAME_NODE_PORT}",
        "dfs.replication": config.services.hadoop.replication,
        "dfs.namenode.http-address": f"{master}:{WEBHDFS_PORT}",
        "dfs.namenode.name.dir": f"file://{_DATA}/name",
        "dfs.namenode.checkpoint.dir": f"file://{_DATA}/checkpoint",
        "dfs.hosts.exclude": f"{_DATA}/{EXCLUDED}",
        "dfs.datanode.data.dir": f"file://{_DATA}/blocks",
        # Clients may be unable to resolve the machines' names, so they are only told addresses.
        "dfs.datanode.hostname": _OWN_ADDRESS,
        "dfs.namenode.datanode.registration.ip-hostname-check": "false",
        "dfs.datanode.address": f"{_OWN_ADDRESS}:9866",
        "dfs.datanode.http.address": f"{_OWN_ADDRESS}:9864",
        "dfs.datanode.ipc.address": f"{_OWN_ADDRESS}:9867",
        # Or a power cut loses blocks of closed files, and the name node stays in safe mode.
        "dfs.datanode.synconclose": "true",
        # The time for late data nodes to report, before their blocks are copied anew.
        "dfs.namenode.safemode.extension": min(workers, 30) * 1000,
        "dfs.namenode.avoid.read.stale.datanode": "true",
        "dfs.namenode.avoid.write.stale.datanode": "true",
        "dfs.namenode.write.stale.datanode.ratio": "1.0",
        # With few data nodes there is no spare, and a write should outlive one of them anyway.
        "dfs.client.block.write.replace-datanode-on-failure.best-effort": "true",
        "dfs.webhdfs.user.provider.user.pattern": "^[A-Za-z0-9_][A-Za-z0-9._~-]*$",
        # The platform's users have no accounts in the pods, so there are no groups to look up.
        "hadoop.security.group.mapping": "org.apache.hadoop.security.NullGroupsMapping",
        "hadoop.user.group.static.mapping.overrides": "hadoop=supergroup;dr.who=",
    }


def _yarn(config: Configuration) -> Properties:
    master = config.platform_master.address
    largest = max((size.yarn_memory for size in worker_sizes(config)), default=CONTAINER_STEP)
    cores = max((size.yarn_cores for size in worker_sizes(config)), default=0)
    homes = ",".join(f"HADOOP_{part}HOME" for part in ("", "COMMON_", "HDFS_", "MAPRED_", "YARN_"))
    return {
        "yarn.resourcemanager.hostname": master,
        "yarn.scheduler.minimum-allocation-mb": CONTAINER_STEP,
        "yarn.scheduler.maximum-allocation-mb": largest,
        "yarn.scheduler.maximum-allocation-vcores": max(cores, 1),
        "yarn.scheduler.capacity.root.queues": "default",
        "yarn.scheduler.capacity.root.default.capacity": 100,
        "yarn.scheduler.capacity.maximum-am-resource-percent": 0.5,
        "yarn.nodemanager.hostname": _OWN_ADDRESS,
        "yarn.nodemanager.address": f"{_OWN_ADDRESS}:8041",
        "yarn.nodemanager.resource.memory-mb": f"${{env.YARN_MEMORY:-{largest}}}",
        "yarn.nodemanager.resource.cpu-vcores": "${env.YARN_CORES:-1}",
        "yarn.nodemanager.local-dirs": f"{_DATA}/local",
        "yarn.nodemanager.log-dirs": f"{_DATA}/logs",
        "yarn.nodemanager.aux-services": "mapreduce_shuffle",
        "yarn.nodemanager.env-whitelist": f"PATH,LANG,JAVA_HOME,HADOOP_CONF_DIR,{homes}",
        # Java reserves gigabytes of addresses that it never uses. Real memory is still checked.
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.log-aggregation-enable": "true",
        "yarn.log-aggregation.retain-seconds": 7 * 24 * 3600,
        "yarn.nodemanager.remote-app-log-dir": "/yarn/logs",
        "yarn.log.server.url": f"http://{master}:19888/jobhistory/logs",
        "yarn.webapp.enable-rest-app-submissions": "false",
        "yarn.webapp.ui-actions.enabled": "false",
    }


def _mapreduce(config: Configuration) -> Properties:
    master = config.platform_master.address
    smallest = min((size.yarn_memory for size in worker_sizes(config)), default=0)
    container = 1024 if smallest >= 4096 else 512
    heap = container * 5 // 8
    frugal = " -XX:+UseSerialGC -XX:TieredStopAtLevel=1" if container < 1024 else ""
    return {
        "mapreduce.framework.name": "yarn",
        "mapreduce.jvm.add-opens-as-default": "true",
        "mapreduce.map.memory.mb": container,
        "mapreduce.reduce.memory.mb": container,
        "mapreduce.job.heap.memory-mb.ratio": heap / container,
        "mapreduce.task.io.sort.mb": heap // 4,
        "mapred.child.java.opts": frugal.strip(),
        "yarn.app.mapreduce.am.resource.mb": container,
        "yarn.app.mapreduce.am.command-opts": f"-Xmx{container // 2}m{frugal}",
        "yarn.app.mapreduce.am.staging-dir": "/yarn/staging",
        # A port that is chosen at random could not be closed to strangers.
        "yarn.app.mapreduce.am.job.client.port-range": _MAPREDUCE_MASTER_PORTS,
        "yarn.app.mapreduce.am.webapp.port-range": _MAPREDUCE_MASTER_PORTS,
        "mapreduce.jobhistory.address": f"{master}:10020",
        "mapreduce.jobhistory.admin.address": f"{master}:10033",
        "mapreduce.jobhistory.webapp.address": f"{master}:19888",
        "mapreduce.jobhistory.done-dir": "/yarn/history/done",
        "mapreduce.jobhistory.intermediate-done-dir": "/yarn/history/arriving",
    }


def _xml(properties: Properties) -> str:
    root = ElementTree.Element("configuration")
    for name, value in properties.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = name
        ElementTree.SubElement(entry, "value").text = str(value)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"
