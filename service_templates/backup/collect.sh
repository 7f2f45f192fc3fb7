# shellcheck shell=sh disable=SC2154
# Writes a machine's part of a backup to stdout, as tar streams, while its services go on.
# The caller sets $wanted (`control-plane`, `data` or both), $data_path, $settings, $scratch, $lock,
# $bin and $ctr.
set -eu
umask 077
export LC_ALL=C
unset HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy

fail() {
    echo "$*" >&2
    exit 1
}

# pack PART FOLDER ARGUMENT...: tar ends with 1 if a file changed meanwhile, as is foreseen here.
pack() {
    part=$1 folder=$2
    shift 2
    tar --create --directory "$folder" --transform "s,^,$part/," --anchored --numeric-owner \
        --dereference --hard-dereference --warning=none "$@" || [ $? = 1 ]
}

# Prints the id of the services' container of this name, if one runs.
running() {
    labels='labels."io.kubernetes.pod.namespace"==pai,labels."io.kubernetes.container.name"'
    named=$($ctr containers list --quiet "$labels==$1") && tasks=$($ctr tasks list) || return
    echo "$tasks" | named=$named awk '$3 == "RUNNING" && index(ENVIRON["named"], $1) { print $1 }'
}

inside() {
    $ctr tasks exec --fifo-dir "$scratch" --exec-id "backup-$(date +%s%N)" "$@"
}

# Copies a folder as it is at one moment. Tables and finished logs never change, so they are linked.
freeze() {
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        rm -rf "$2" && mkdir -p "$2"
        before=$(shape "$1")
        if copy "$1" "$2" 2>"$scratch/errors" && [ "$(shape "$1")" = "$before" ]; then
            return
        fi
        sleep 1
    done
    fail "$1 could not be copied between two changes. $(cat "$scratch/errors")"
}

copy() {
    cp -aLl "$1/." "$2" || cp -aL --remove-destination "$1/." "$2" || return
    (cd "$1" && find -L . -type f ! -name '*.ldb' ! -name 'fsimage*' ! -name 'edits_*-*' \
        -exec cp -pL --parents --remove-destination --target-directory "$2" {} +)
}

# LevelDB records each change among its files in a manifest.
shape() {
    find -L "$1" -type f -printf '%p\n' -name 'MANIFEST-*' -printf '%p %s\n' 2>/dev/null | sort
}

control_plane() {
    [ -x "$bin/etcdctl" ] || fail "This master has no etcdctl yet. Run 'paictl cluster k8s-bootup'."
    keys=/etc/kubernetes/pki/etcd
    "$bin/etcdctl" --endpoints https://127.0.0.1:2379 --cacert $keys/ca.crt \
        --cert $keys/healthcheck-client.crt --key $keys/healthcheck-client.key \
        --command-timeout 10m snapshot save "$scratch/snapshot.db" >"$scratch/errors" 2>&1 ||
        fail "etcd gave no snapshot. $(tail -n 1 "$scratch/errors")"
    "$(command -v "$bin/etcdutl" || echo "$bin/etcdctl")" snapshot status "$scratch/snapshot.db" \
        >"$scratch/errors" 2>&1 || fail "etcd's snapshot is unsound. $(tail -n 1 "$scratch/errors")"
    pack etcd "$scratch" snapshot.db
    rm "$scratch/snapshot.db"
    pack kubernetes /etc/kubernetes pki manifests
    pack machine "$settings" membership.json peers
}

# Prints the one line that the statement answers.
ask() {
    printf '%s;\n' "$1" >&3
    read -r answer <&4 || fail "PostgreSQL broke the backup off."
    echo "$answer"
}

# PostgreSQL's own way: the files are copied as they change, and the log of changes sets them right.
running_database() {
    inside "$1" timeout 60 sh -c 'until pg_isready --quiet; do sleep 1; done' </dev/null >&2 ||
        fail "PostgreSQL takes no connections. 'paictl service status' says why."
    mkfifo "$scratch/questions" "$scratch/answers"
    inside "$1" psql -qAtX -v ON_ERROR_STOP=1 -U postgres -d postgres \
        <"$scratch/questions" >"$scratch/answers" 9>&- &
    exec 3>"$scratch/questions" 4<"$scratch/answers"
    # The slot keeps that log for as long as this session lasts, which a kill must not make for ever.
    ask "SET idle_session_timeout = '6h'; SELECT count(pg_terminate_backend(active_pid, 10000))
         FROM pg_replication_slots WHERE slot_name = 'paictl_backup'" >/dev/null
    ask "SELECT pg_create_physical_replication_slot('paictl_backup', true, true)" >/dev/null
    first=$(ask "SELECT pg_walfile_name(pg_backup_start('paictl', true))")
    pack postgresql "$database" --exclude 'data/pg_wal/*' --exclude 'data/pg_replslot/*' \
        --exclude 'data/postmaster.*' data

    # Before and after, so that every checkpoint that the database then knows of is held.
    hold_artifacts
    end=$(ask "SELECT pg_walfile_name(lsn) || ' ' ||
               translate(encode(convert_to(labelfile, 'UTF8'), 'base64'), chr(10), '')
               FROM pg_backup_stop(false)")
    hold_artifacts

    mkdir "$scratch/data"
    echo "${end#* }" | base64 -d >"$scratch/data/backup_label"
    chown --reference "$database/data/" "$scratch/data/backup_label"
    pack postgresql "$scratch" data/backup_label
    find "$database/data/pg_wal/" -maxdepth 1 -regex '.*/[0-9A-F]*' -type f -printf '%f\n' |
        awk -v first="x$first" -v last="x${end%% *}" \
            '"x" $0 >= first && "x" $0 <= last { print "data/pg_wal/" $0 }' >"$scratch/segments"
    [ -s "$scratch/segments" ] || fail "PostgreSQL's log of changes is missing."
    pack postgresql "$database" --files-from "$scratch/segments"
    printf '\\q\n' >&3
    exec 3>&- 4<&-
    wait
}

stopped_database() {
    pack postgresql "$database" --exclude 'data/postmaster.*' data
    hold_artifacts
    started=$(running postgresql)
    [ -z "$started" ] || fail "PostgreSQL started while its files were being copied."
}

# A hard link keeps a file that the platform deletes meanwhile, and takes no room.
hold_artifacts() {
    [ -d "$artifacts" ] || return 0
    mkdir -p "$artifacts/.backup"
    for entry in "$artifacts"/*; do
        held=$artifacts/.backup/${entry##*/}
        if [ ! -e "$entry" ] || [ -L "$held" ] || [ "${entry##*/}" = lost+found ]; then continue; fi
        if ! cp -aLlf "$entry" "$artifacts/.backup" 2>"$scratch/errors" &&
            grep -qv 'No such file' "$scratch/errors"; then
            # It lies on another disk, or one without links, and is read where it is.
            rm -rf "$held"
            ln -s "$entry" "$held"
        fi
    done
}

hdfs_index() {
    frozen=$hdfs/.backup/name
    name_node=$(running name-node)
    if [ -n "$name_node" ] && inside "$name_node" hdfs dfsadmin -rollEdits </dev/null >&2; then
        # All that happened so far is in finished segments now. The open one could be torn.
        freeze "$hdfs/name" "$frozen"
        rm -f "$frozen"/current/edits_inprogress_*
        find "$frozen/current" -name 'edits_*-*' | sed 's/.*-0*//' | sort -n | tail -n 1 \
            >"$frozen/current/seen_txid"
    else
        # It is stopped, starting or in safe mode, and then it should write nothing.
        freeze "$hdfs/name" "$frozen"
        for open in "$frozen"/current/edits_inprogress_*; do
            [ ! -e "$open" ] || cmp -s "$open" "$hdfs/name/current/${open##*/}" ||
                fail "HDFS's name node is changing its index, and would not roll its log."
        done
    fi
    pack hadoop-name-node "$hdfs/.backup" --exclude name/in_use.lock \
        --exclude 'name/current/fsimage.ckpt*' name
}

storage_index() {
    freeze "$storage/index" "$storage/.backup/index"
    freeze "$storage/master" "$storage/.backup/master"
    pack storage "$storage/.backup" index master
}

data() {
    if [ -d "$database/data" ]; then
        server=$(running postgresql)
        if [ -n "$server" ]; then running_database "$server"; else stopped_database; fi
    else
        hold_artifacts
    fi
    [ ! -d "$hdfs/name" ] || hdfs_index
    [ ! -d "$storage/index" ] || storage_index
    [ ! -d "$artifacts" ] || pack rest-server "$artifacts/.backup" --exclude '*/.partial-*' .
    [ ! -d "$alerts" ] || pack alert-manager "$alerts" --exclude './.*' --exclude ./lost+found .
}

tidy() {
    rm -rf --one-file-system "$scratch" "$artifacts/.backup" "$hdfs/.backup" "$storage/.backup"
}

database=$data_path/postgresql artifacts=$data_path/rest-server alerts=$data_path/alert-manager
hdfs=$data_path/hadoop-name-node storage=$data_path/storage

exec 9>"$lock"
flock --wait 3600 9 || fail "Another backup has been running for over an hour."
trap 'exit 1' HUP INT PIPE TERM
trap tidy EXIT
tidy
mkdir -p "$scratch"
case $wanted in *control-plane*) control_plane ;; esac
case $wanted in *data*) data ;; esac
# A machine with no services has nothing to give, and no bytes at all are not a tar stream.
tar --create --files-from /dev/null
