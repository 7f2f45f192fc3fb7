#!/bin/sh
# Folds the name node's edit log into its image whenever that has grown long. A secondary name
# node would do the same, but hold as much memory as the name node all the time.
trap exit TERM
while :; do
    sleep 3600 &
    wait
    hdfs --loglevel WARN secondarynamenode -checkpoint &
    wait
done
