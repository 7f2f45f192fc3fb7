# shellcheck shell=sh disable=SC2154
# Gives a node a control plane. Its kubelet and its pods run on. etcd has no member here by now,
# so what an earlier one left is of no use. stdin is an archive of the cluster's shared keys.
exec 9>/run/paictl-kubeadm.lock
flock 9
touch "$unfinished"

cd /etc/kubernetes || exit
mkdir -p manifests
for part in etcd kube-apiserver kube-controller-manager kube-scheduler; do
    rm -f "manifests/$part.yaml"
done
deadline=$(($(date +%s) + 180))
while ss -Hltn '( sport = :2380 or sport = :2379 or sport = :6443 )' | grep -q .; do
    if [ "$(date +%s)" -ge "$deadline" ]; then
        echo "The earlier etcd or API server does not stop." >&2
        exit 1
    fi
    sleep 1
done
rm -rf --one-file-system "${etcd_data:?}/member" pki/etcd
rm -f admin.conf controller-manager.conf scheduler.conf pki/apiserver* pki/front-proxy-client.*
base64 -d | tar -xp -C pki

trap 'rm -rf "$staging"' EXIT
mkdir -p "$staging"
chmod 700 "$staging"
printf %s "$configuration" > "$staging/kubeadm.yaml"
printf %s "$discovery" > "$staging/discovery.yaml"
if ! kubeadm join --config "$staging/kubeadm.yaml" >/dev/null 2>"$staging/errors"; then
    for log in /var/log/pods/kube-system_etcd-*/etcd/*.log; do
        # Go's stack trace would push the cause out of the last lines.
        cut -d' ' -f4- "$log" 2>/dev/null | sed '/^goroutine [0-9]/,$d' | tail -n 3
    done | cut -c 1-300 >&2
    grep -v -e WARNING -e '^To see the stack' "$staging/errors" | tail -n 3 | cut -c 1-400 >&2
    exit 1
fi

deadline=$(($(date +%s) + 180))
until said=$($own_kubectl get --raw /readyz --request-timeout=5s 2>&1); do
    [ "$(date +%s)" -lt "$deadline" ] || { echo "$said" >&2; exit 1; }
    sleep 1
done
rm "$unfinished"
