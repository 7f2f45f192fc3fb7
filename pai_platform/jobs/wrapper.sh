# shellcheck shell=bash
# The first process of every task. It runs in a static busybox, so the image needs nothing.
#
#   wrapper.sh ROOT COMMAND [ARRIVAL]...
#
# ROOT holds runtime/ (busybox), task/ (the attempt's Secret) and work/ (empty and writable).
# Each ARRIVAL is a file that the controller will put into work/. Waiting for them is the barrier.

root=$1 command=$2
shift 2
busybox=$root/runtime/busybox work=$root/work

trap 'exit 143' TERM

for arrival in "$@"; do
    until [ -e "$work/$arrival" ]; do "$busybox" sleep 0.05; done
done

if [ -n "$PAI_INTERACTIVE" ] && [ -n "$PAI_HOME" ]; then
    export HOME="$PAI_HOME"
    cd "$HOME" || exit 125
elif [ -n "$PAI_INTERACTIVE" ]; then
    echo "This cluster's storage is off, so your files are lost when the job ends." >"$work/notice"
fi

if [ -e "$work/code.tar.gz" ]; then
    if ! { "$busybox" mkdir "$work/code" && cd "$work/code" &&
        "$busybox" tar -xzof "$work/code.tar.gz"; }; then
        echo "The uploaded code could not be unpacked." >&2
        exit 125
    fi
    "$busybox" rm "$work/code.tar.gz"
fi

# Left to choose, NCCL and gloo take a bridge or the loopback, and hang.
# shellcheck disable=SC2016
interface=$("$busybox" ip -o -4 address | "$busybox" awk -v own="$PAI_CONTAINER_HOST_IP/" \
    'index($4, own) == 1 { print $2; exit }')
if [ -n "$interface" ]; then
    export NCCL_SOCKET_IFNAME="=$interface" GLOO_SOCKET_IFNAME="$interface"
fi
export PAI_WORK_DIR="$PWD"
ulimit -S -l "$(ulimit -H -l)" # RDMA pins memory.

# shellcheck source=/dev/null
if [ -e "$work/peers.sh" ]; then . "$work/peers.sh"; fi
export -p >"$work/variables.sh" # For the commands that users start beside this one.
shell=$(command -v bash)
if [ -n "$shell" ]; then
    set -- "$shell"
elif /bin/sh -c 'set -o pipefail' 2>/dev/null; then
    set -- /bin/sh
else
    set -- "$busybox" sh
fi

# Prints the number of the command's own process group and, when it ends, its exit status.
# Output and errors share one pipe, which keeps their order.
# The job's variables are read last and apart, so that none of them can upset this script.
run() {
    # shellcheck disable=SC2016
    "$busybox" setsid "$busybox" sh -c 'echo $$; . "$0"; exec "$@" >&4 2>&4 4>&-' \
        "$root/task/environment.sh" "$@" "$root/task/$command"
    echo $?
} 2>/dev/null

# shellcheck disable=SC2317
forward() {
    interrupted=yes
    if [ "$1" = TERM ]; then ending=yes; fi
    kill -s "$1" "-$group" 2>/dev/null
}

# Not `run &`: a shell makes its background jobs deaf to SIGINT for good.
exec 4>&1
exec 3< <(run "$@")
read -r group <&3
echo "$group" >"$work/command.pid"
ending=
for signal in TERM INT HUP QUIT USR1 USR2; do
    # shellcheck disable=SC2064
    trap "forward $signal" "$signal"
done

(read -r status <&3; exit "${status:-137}") &
waiter=$! interrupted=yes
while [ -n "$interrupted" ]; do
    interrupted=
    wait "$waiter"
    status=$?
done

# SIGTERM ends the command's shell at once, while its children may be saving a checkpoint.
while [ -n "$ending" ] && kill -0 "-$group" 2>/dev/null; do "$busybox" sleep 0.1; done
exit "$status"
