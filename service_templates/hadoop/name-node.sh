#!/bin/sh
# Starts the name node on $HADOOP_DATA. It formats only with the permit that paictl leaves there
# after it has found no blocks on the machines, so a restart on a lost folder never does.
set -eu
cd "$HADOOP_DATA"

if [ ! -e name ]; then
    if [ ! -e may-format ]; then
        echo "HDFS's index is missing from the name node's folder, so the name node stays down." >&2
        echo "Restore the folder, or run 'paictl service start', which says what can be done." >&2
        exit 1
    fi
    # Made aside and then renamed, so an interrupted first start leaves no half of an index.
    rm -rf new
    HADOOP_DATA=$PWD/new hdfs --loglevel WARN namenode -format -nonInteractive
    mv new/name name
    rmdir new
    sync .
fi
[ ! -e may-format ] || mv -f may-format lacks-folders
[ -e excluded ] || touch excluded

exec hdfs namenode
