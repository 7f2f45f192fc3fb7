#!/usr/bin/env bash
# The commands hadoop, hdfs, mapred and yarn, chosen by the name that this is run under.
# Maven Central has Hadoop's jars but not its scripts, so paictl brings this one.
set -eu

program=$(basename "$0")
HADOOP_HOME=$(dirname "$(dirname "$(readlink -f "$0")")")
share=$HADOOP_HOME/share/hadoop

# NAME CLASS DESCRIPTION. Classes are below org.apache.hadoop.
commands() {
    case $program in
        hadoop) cat <<'LIST' ;;
fs fs.FsShell work with files
jar util.RunJar run a jar's program
distcp tools.DistCp copy folders with MapReduce
checknative util.NativeLibraryChecker show which native libraries are in use
conftest util.ConfTest check the configuration files
daemonlog log.LogLevel show or set a server's log level
LIST
        hdfs) cat <<'LIST' ;;
dfs fs.FsShell work with files
dfsadmin hdfs.tools.DFSAdmin administer HDFS
fsck hdfs.tools.DFSck check files and their blocks
balancer hdfs.server.balancer.Balancer even out the data nodes
getconf hdfs.tools.GetConf show a setting
ec hdfs.tools.ECAdmin administer erasure coding
snapshotDiff hdfs.tools.snapshot.SnapshotDiff compare two snapshots
lsSnapshottableDir hdfs.tools.snapshot.LsSnapshottableDir list the folders that allow snapshots
oiv hdfs.tools.offlineImageViewer.OfflineImageViewerPB read a name node's image
oev hdfs.tools.offlineEditsViewer.OfflineEditsViewer read a name node's edit log
debug hdfs.tools.DebugAdmin verify a block, or recover a lease
namenode hdfs.server.namenode.NameNode run the name node
secondarynamenode hdfs.server.namenode.SecondaryNameNode fold the edit log into the image
datanode hdfs.server.datanode.DataNode run a data node
LIST
        mapred) cat <<'LIST' ;;
job mapred.JobClient list, inspect or kill jobs
queue mapred.JobQueueClient show the queues
streaming streaming.HadoopStreaming run any programs as mapper and reducer
hsadmin mapreduce.v2.hs.client.HSAdmin administer the job history
historyserver mapreduce.v2.hs.JobHistoryServer run the job history
LIST
        yarn) cat <<'LIST' ;;
jar util.RunJar run a jar's program
application yarn.client.cli.ApplicationCLI list, inspect or kill applications
app yarn.client.cli.ApplicationCLI the same
applicationattempt yarn.client.cli.ApplicationCLI show an application's attempts
container yarn.client.cli.ApplicationCLI show an attempt's containers
logs yarn.client.cli.LogsCLI print an application's logs
node yarn.client.cli.NodeCLI show the node managers
queue yarn.client.cli.QueueCLI show a queue
top yarn.client.cli.TopCLI watch the cluster
rmadmin yarn.client.cli.RMAdminCLI administer YARN
resourcemanager yarn.server.resourcemanager.ResourceManager run the resource manager
nodemanager yarn.server.nodemanager.NodeManager run a node manager
LIST
    esac
    echo "classpath util.Classpath print the class path"
    echo "version util.VersionInfo print Hadoop's version"
}

usage() {
    echo "Usage: $program [--config DIR] [--loglevel LEVEL] COMMAND|CLASS [ARGUMENT...]"
    commands | while read -r name _ description; do printf '  %-20s%s\n' "$name" "$description"; done
}

fail() {
    echo "$program: $1" >&2
    exit 1
}

while [[ $# -ge 2 && ($1 == --config || $1 == --loglevel) ]]; do
    if [[ $1 == --config ]]; then HADOOP_CONF_DIR=$2; else HADOOP_LOGLEVEL=$2; fi
    shift 2
done
case ${1-} in
    -h | -help | --help) usage && exit 0 ;;
    "") usage >&2 && exit 1 ;;
esac

command=$1
shift
class=$(commands | awk -v name="$command" '$1 == name { print "org.apache.hadoop." $2 }')
[[ $class || $command == *.* ]] || fail "there is no command '$command'. See: $program --help"
[[ $class != *ApplicationCLI ]] || set -- "$command" "$@"

# YARN hands these on to its containers.
export HADOOP_HOME HADOOP_CONF_DIR=${HADOOP_CONF_DIR:-$HADOOP_HOME/etc/hadoop}
export HADOOP_{COMMON,HDFS,MAPRED,YARN}_HOME="$HADOOP_HOME"
export CLASSPATH=$HADOOP_CONF_DIR:$share/hdfs
for folder in {common,hdfs,mapreduce,yarn,tools}{/lib,}; do
    [[ ! -d $share/$folder ]] || CLASSPATH+=":$share/$folder/*"
done
CLASSPATH+=${HADOOP_CLASSPATH:+:$HADOOP_CLASSPATH}
[[ $command != classpath || $# != 0 ]] || exec echo "$CLASSPATH"

java=${JAVA_HOME:+$JAVA_HOME/bin/}java
command -v "$java" >/dev/null || fail "there is no $java. Install Java 17 or later, or set JAVA_HOME."
options=(
    "-Dhadoop.home.dir=$HADOOP_HOME"
    "-Dhadoop.root.logger=${HADOOP_LOGLEVEL:-INFO},console"
    "-Djava.library.path=$HADOOP_HOME/lib/native"
    -Djava.net.preferIPv4Stack=true
    --add-opens=java.base/{java.io,java.lang,java.lang.reflect,java.net,java.nio}"=ALL-UNNAMED"
    --add-opens=java.base/{java.util,java.util.concurrent,java.util.zip,sun.nio.ch}"=ALL-UNNAMED"
)
read -r -a more_options <<<"${HADOOP_OPTS-} ${HADOOP_CLIENT_OPTS-}"
exec "$java" "${options[@]}" "${more_options[@]}" "${class:-$command}" "$@"
