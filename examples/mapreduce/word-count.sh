#!/bin/sh
# Counts the words of some files with MapReduce on YARN, and prints the ten commonest.
# Usage: word-count.sh FILE...
set -eu
[ $# -gt 0 ] || { echo "Usage: $0 FILE..." >&2 && exit 2; }
command -v hadoop >/dev/null ||
    { echo "There is no hadoop here. Run: paictl cluster install-tools -p DIR" >&2 && exit 1; }

# Numbered copies, since `put` trips over a space in a name, and MapReduce skips `_*` and `.*`.
copies=$(mktemp -d)
folder=/tmp/word-count-$(date +%s)-$$
trap 'rm -r "$copies"; hadoop fs -rm -r -f -skipTrash "$folder" >/dev/null' EXIT
number=0
for file; do cp -- "$file" "$copies/$((number += 1))"; done
hadoop fs -mkdir -p "$folder"
hadoop fs -put "$copies" "$folder/text"

# One map task for each file, then one reduce task. The class is in Hadoop's own examples jar.
hadoop org.apache.hadoop.examples.WordCount "$folder/text" "$folder/counts"

hadoop fs -cat "$folder/counts/part-*" | sort -k2,2nr -k1,1 | sed -n 1,10p
