#!/bin/bash
# filer.sh MASTER COMMAND...: runs the command once SeaweedFS's master has warmed up.
#
# For 15 seconds after it takes the lead, it turns writes away, and a filer then fails some of them.
set -euo pipefail
master=$1
shift
trap 'exit 0' TERM

has_leader() {
    {
        printf 'GET /cluster/status HTTP/1.0\r\n\r\n' >&3
        grep -q '"IsLeader":true' <&3
    } 3<>"/dev/tcp/$master/4333"
}

until has_leader 2>/dev/null; do sleep 0.2; done
sleep 15 &
wait
exec "$@"
