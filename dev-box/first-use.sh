#!/bin/sh
# Stands for one of Hadoop's or Spark's commands until there is a cluster to set it up for.
# `paictl cluster install-tools` replaces this file.
set -eu

case ${0##*/} in *spark*) engine=spark ;; *) engine=hadoop ;; esac
# Standard input and output are the command's, which may be in a pipe.
paictl cluster install-tools -p /cluster-configuration -n "$engine" --to "${0%/*}" </dev/null >&2
exec "$0" "$@"
