# shellcheck shell=bash
# Runs a program in a task, with the variables and the folder that the task's command began with.
#
#   enter.sh ROOT PID_FILE TERM COLUMNS ROWS (program NAME [ARGUMENT]... | shell [-c LINE])
#
# Busybox runs its own tools in preference to the image's, so programs are started by their paths.

root=$1 pid_file=$2 term=$3 columns=$4 rows=$5 kind=$6
shift 6

echo $$ >"$pid_file"
until [ -e "$root/work/command.pid" ]; do sleep 0.05; done
# shellcheck source=/dev/null
. "$root/work/variables.sh"
cd "$PAI_WORK_DIR" || echo "So this starts in the image's own folder." >&2
# shellcheck source=/dev/null
. "$root/task/environment.sh"

if [ -n "$term" ]; then
    export TERM="$term"
    stty cols "$columns" rows "$rows"
    cat "$root/work/notice" 2>/dev/null
fi
SHELL=$(which bash || which sh)
export SHELL PATH="$PATH:$root/runtime"

if [ "$kind" = shell ]; then
    exec "${SHELL:-sh}" "$@"
fi
program=$(which -- "$1" || command -v -- "$1") || {
    echo "$1: command not found" >&2
    exit 127
}
shift
exec "$program" "$@"
