# shellcheck shell=sh disable=SC2154
# Puts what was unpacked for each of $services in the place of its data, which moves to $aside.
# Prints the folders that then hold earlier data.

holders() {
    $ctr containers list --quiet "labels.\"io.kubernetes.pod.namespace\"==pai,\
labels.\"io.cri-containerd.kind\"==container,labels.\"io.kubernetes.pod.name\"~=\"$pods\""
}

# Prints the containers that use the data, and have not stopped.
alive() {
    named=$(holders) && tasks=$($ctr tasks list) || return
    echo "$tasks" | named=$named awk '$3 != "STOPPED" && index(ENVIRON["named"], $1) { print $1 }'
}

# Only what the archive stands for: the storage's folder may hold files' contents too.
replaced() {
    case $1 in
        rest-server) ls -1 ;;
        hadoop-name-node) echo name checkpoint ;;
        *) ls -1 "$staged" ;;
    esac
}

exec 9>"$lock"
flock --wait 300 9 || { echo "A backup is being taken. Wait until it ends." >&2; exit 1; }

if systemctl --quiet is-enabled "$containerd_unit" 2>/dev/null; then
    # kubelet would start them again at once. Jobs run on without it.
    trap 'exit 1' HUP TERM PIPE
    trap 'systemctl start "$kubelet_unit"' EXIT
    systemctl stop "$kubelet_unit"
    while left=$(alive) || exit; [ -n "$left" ]; do
        for container in $left; do
            $ctr tasks kill --all --signal SIGKILL "$container" 2>/dev/null || true
        done
        sleep 1
    done
fi

trap '' HUP TERM PIPE # Half of the old data beside half of the new would be worse than either.
set -f
for service in $services; do
    cd "$data_path/$service" || exit
    for entry in $(replaced "$service"); do
        if [ -e "$entry" ] && [ "$entry" != lost+found ]; then
            (umask 077 && mkdir -p "$aside")
            mv -- "$entry" "$aside/"
        fi
    done
    find "$staged" -mindepth 1 -maxdepth 1 -exec mv --target-directory . {} +
    rmdir "$staged"
    [ ! -d "$aside" ] || echo "$data_path/$service/$aside"
done
sync --file-system "$data_path/"
