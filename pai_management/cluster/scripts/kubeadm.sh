# shellcheck shell=sh disable=SC2154
# Runs `kubeadm $action` with $configuration and, for a join, the credentials in $discovery.
# An earlier try that did not finish is undone first.

# A kubeadm whose SSH connection was cut may still be at work.
exec 9>/run/paictl-kubeadm.lock
flock 9
if [ -e "$unfinished" ]; then
    rm -f /etc/kubernetes/admin.conf # Or else reset waits for an API server that is not there.
    # That phase empties /var/lib/etcd even where it is not this cluster's.
    kubeadm reset --force --skip-phases remove-etcd-member --cri-socket "unix://$socket" >/dev/null
    rm -rf /var/log/pods/kube-system_*
    [ "$action" = join ] || rm -rf "${etcd_data:?}/member"
elif [ -e /etc/kubernetes/kubelet.conf ]; then
    exit 0
fi

trap 'rm -rf "$staging"' EXIT
mkdir -p "$staging"
chmod 700 "$staging"
printf %s "$configuration" > "$staging/kubeadm.yaml"
printf %s "$discovery" > "$staging/discovery.yaml"

# kubelet numbers a container's logs by its restarts, so this finds one that keeps crashing.
crash_log() {
    find /var/log/pods/kube-system_etcd-* /var/log/pods/kube-system_kube-* -name '[3-9].log' \
        -size +0 2>/dev/null | head -n 1
}

touch "$unfinished"
mkdir -p /etc/kubernetes/manifests # kubelet looks only every 20 s for a folder that is missing.
# Its output ends with a token, so that goes nowhere.
kubeadm "$action" --config "$staging/kubeadm.yaml" >/dev/null 2>"$staging/errors" &
worker=$!
while kill -0 "$worker" 2>/dev/null; do
    log=$(crash_log)
    if [ -n "$log" ]; then
        kill "$worker"
        echo "$(basename "$(dirname "$log")") keeps crashing. Its last lines:" >&2
        # Go's stack trace would push the cause out of them.
        cut -d' ' -f4- "$log" | sed '/^goroutine [0-9]/,$d' | tail -n 8 | cut -c 1-300 >&2
        exit 1
    fi
    sleep 0.2
done
if ! wait "$worker"; then
    journalctl -u kubelet -n 200 -o cat | grep '^E' | tail -n 3 | cut -c 1-300 >&2
    grep -v -e WARNING -e '^To see the stack' "$staging/errors" >&2
    exit 1
fi
rm "$unfinished"
