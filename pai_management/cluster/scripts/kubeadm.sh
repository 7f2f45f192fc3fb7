# shellcheck shell=sh disable=SC2154
# Runs `kubeadm $action` with $configuration and, for a join, the credentials in $discovery.
# An earlier try that did not finish is undone first.

# A kubeadm whose SSH connection was cut may still be at work.
exec 9>/run/paictl-kubeadm.lock
flock 9
if [ -e "$unfinished" ]; then
    rm -f /etc/kubernetes/admin.conf # Or else reset waits for an API server that is not there.
    kubeadm reset --force --cri-socket "unix://$socket" >/dev/null
    [ "$action" = join ] || rm -rf "${etcd_data:?}/member"
elif [ -e /etc/kubernetes/kubelet.conf ]; then
    exit 0
fi

trap 'rm -rf "$staging"' EXIT
mkdir -p "$staging"
chmod 700 "$staging"
printf %s "$configuration" > "$staging/kubeadm.yaml"
printf %s "$discovery" > "$staging/discovery.yaml"

touch "$unfinished"
# Its output ends with a token, so that goes nowhere.
if ! kubeadm "$action" --config "$staging/kubeadm.yaml" >/dev/null 2>"$staging/errors"; then
    journalctl -u kubelet -n 200 -o cat | grep '^E' | tail -n 3 | cut -c 1-400 >&2
    for log in /var/log/pods/kube-system_etcd-*/*/*.log /var/log/pods/kube-system_kube-apiserver-*/*/*.log; do
        [ ! -e "$log" ] || tail -n 2 "$log" | cut -c 1-400 >&2
    done
    grep -v -e WARNING -e '^To see the stack' "$staging/errors" >&2
    exit 1
fi
rm "$unfinished"
