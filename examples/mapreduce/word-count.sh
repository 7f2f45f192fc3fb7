#!/bin/sh
# Counts the words of some files with MapReduce on YARN, and prints the ten commonest.
# Usage: word-count.sh FILE...
set -eu
[ $# -gt 0 ] || { echo "Usage: $0 FILE..." >&2 && exit 2; }
command -v hadoop >/dev/null ||
    { echo "There is no hadoop here. Run: paictl cluster install-tools -p DIR" >&2 && exit 1; }

folder=/tmp/word-count-$(date +%s)-$$
hadoop fs -mkdir -p "$folder/text"
trap 'hadoop fs -rm -r -skipTrash "$folder" >/dev/null' EXIT
hadoop fs -put "$@" "$folder/text"

# One map task for each file, then one reduce task. The class is in Hadoop's own examples jar.
hadoop org.apache.hadoop.examples.WordCount "$folder/text" "$folder/counts"

hadoop fs -cat "$folder/counts/part-*" | sort -k2,2nr -k1,1 | sed -n 1,10p
