# shellcheck shell=bash
# Runs in a task's busybox, and prints three parts with a line of dashes between them: the number
# of the task's command and of this script, every process, and marks that change with use.

root=$1
# shellcheck source=/dev/null
. "$root/task/environment.sh"

# Through the shell's own printf, which keeps the token out of any process's arguments.
ask_jupyter() {
    # shellcheck disable=SC2016
    timeout 10 nc 127.0.0.1 "$JUPYTER_PORT" -e sh -c '
        read -r token <"$JUPYTER_TOKEN_FILE"
        printf "GET $0?no_track_activity=1 HTTP/1.0\r\nAuthorization: token %s\r\n\r\n" "$token"
        cat >&3' "${JUPYTER_BASE_PATH-}$1" 3>&1
}

echo "$(cat "$root/work/command.pid") $$"
echo ---
cat /proc/[0-9]*/stat
echo ---
stat -c %y "$root/work" # Each command that a user starts leaves a file there.
stat -c '%n %X' /dev/pts/[0-9]*
if [ "$PAI_INTERACTIVE" = notebook ]; then
    ask_jupyter /api/status | grep -o '"last_activity": "[^"]*"'
    ask_jupyter /api/kernels | grep -o '"execution_state": "busy"'
else
    grep lo: /proc/net/dev
fi
exit 0
