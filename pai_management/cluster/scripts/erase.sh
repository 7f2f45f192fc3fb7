# shellcheck shell=sh
# Deleting trees. A mounted volume holds someone's data, and a bind mount may share its parent's
# file system, so mounts are looked up in the kernel's table. If one stays, the script ends.

# Deepest first. The kernel writes a space in a mount's path as \040.
mounts_in() {
    start=$(printf '%s\n' "$1" | sed 's/\\/\\134/g; s/ /\\040/g; s/\t/\\011/g') \
        awk 'index($5 "/", ENVIRON["start"] "/") == 1 { print $5 }' /proc/self/mountinfo |
        sort -r | sed 's/\\/\\0/g' | while read -r mount; do printf '%b\n' "$mount"; done
}

unmount_all_in() {
    [ -n "$(mounts_in "$1")" ] || return 0
    # Or else unmounting a part of a recursive bind mount would unmount its original too.
    mounts_in "$1" | while IFS= read -r mount; do mount --make-slave "$mount" 2>/dev/null || :; done
    mounts_in "$1" | while IFS= read -r mount; do umount "$mount" || true; done
    if [ -n "$(mounts_in "$1")" ]; then
        echo "Nothing in $1 was deleted, because this is still mounted:" >&2
        mounts_in "$1" >&2
        exit 1
    fi
}

# Deletes files and trees. Of a link, only the link goes.
erase() {
    for entry; do
        [ -d "${entry%/*}" ] || continue
        entry=$(realpath "${entry%/*}")/${entry##*/}
        unmount_all_in "$entry"
        rm -rf --one-file-system -- "$entry"
    done
}

# For a folder that holds only paictl's things. It may be a disk of its own, or a link to one.
erase_contents() {
    for content in "$1"/* "$1"/.[!.]*; do
        [ "${content##*/}" = lost+found ] || erase "$content"
    done
    remove_if_empty "$1"
}

remove_if_empty() {
    rmdir "$@" 2>/dev/null || true
}
