# shellcheck shell=sh disable=SC2154
# The beginning of each of doctor's scripts. None of them changes anything, or needs room on a disk.
set +e
exec 2>/dev/null </dev/null

# No log can hold $mark, which is made for this run.
section() { printf '\n%s %s\n' "$mark" "$*"; }

# The end of the newest log that says anything, in these folders of containers.
last_words() {
    log=$(find "$@" -name '*.log' -size +0 -printf '%T@ %p\n' | sort -n | tail -n 1 | cut -d' ' -f2-)
    [ -n "$log" ] || return
    # A program that refuses a flag says so first, and then prints pages of help.
    { head -n 2 "$log" | grep -i -e 'flag provided but' -e 'unknown flag' -e 'invalid value' ||
        tail -n 6 "$log"; } | cut -d' ' -f4- | cut -c 1-300
}
