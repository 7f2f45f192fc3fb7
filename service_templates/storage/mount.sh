#!/bin/bash
# Keeps the shared files mounted at MOUNT for as long as it runs.
#
#   mount.sh MOUNT seaweedfs MASTER
#   mount.sh MOUNT existing FOLDER MASTER THIS_MACHINE
set -euo pipefail
mount=$1 kind=$2
shift 2
scratch=${TMPDIR:-/tmp}
folders=("$mount"/pai/{homes,datasets,uploads})

fail() {
    echo "$*" >&2
    exit 1
}

# Lazily, since tasks may still be using it. A crash leaves a dead mount, which the next start finds.
unmount() {
    while umount --lazy --no-canonicalize "$mount" 2>/dev/null; do :; done
}

seaweedfs() {
    local master=$1
    [ -c /dev/fuse ] || fail "This machine has no /dev/fuse. Run 'modprobe fuse' on it."
    until (: <>"/dev/tcp/$master/14334") 2>/dev/null; do sleep 0.2; done
    # The system entries are where the REST server closes the folders of users who are over quota.
    weed -logtostderr mount -filer="$master:4334" -dir="$mount" -includeSystemEntries \
        -umask=000 -disableXAttr -concurrentWriters=32 -concurrentReaders=32 \
        -cacheDir="$scratch" -cacheCapacityMB=1024 -localSocket="$scratch/mount.sock" &
    until [ "$(stat --format %d "$mount")" != "$(stat --format %d "$mount/..")" ]; do
        kill -0 $! 2>/dev/null || fail "SeaweedFS could not mount the shared files."
        sleep 0.1
    done
    mkdir -p "${folders[@]}" "$mount"/{buckets/artifacts,etc/seaweedfs}
}

# Only the master makes the folders, so seeing them proves that the file system is shared.
existing() {
    local folder=$1 master=$2 this_machine=$3
    mount --bind "$folder" "$mount"
    if [ "$this_machine" = "$master" ]; then
        mkdir -p "${folders[@]}" || fail "Root must be able to write there: export it no_root_squash."
        # Whoever can log in there must reach no home, and no set-uid program that a task has left.
        chmod 700 "$mount/pai"
    fi
    until ls "${folders[@]}" >/dev/null 2>&1; do
        ((SECONDS < 70)) || fail "The folder 'pai' that the master makes in storage.existing is" \
            "not here. Mount the same file system on every machine."
        sleep 0.5
    done
    sleep infinity &
}

# shellcheck disable=SC2317
finish() {
    unmount
    # It would go on for as long as a task has a folder. Closed files are already stored.
    kill -KILL %% 2>/dev/null || true
    wait
}

trap finish EXIT
trap 'exit 0' TERM
unmount
mkdir -p "$mount"
chmod 700 "${mount%/*}"
case $kind in
    seaweedfs) seaweedfs "$@" ;;
    existing) existing "$@" ;;
esac
touch "$scratch/ready"
wait $! || true
fail "The mount's program has ended."
