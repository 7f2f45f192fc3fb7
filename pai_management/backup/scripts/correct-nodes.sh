# shellcheck shell=sh disable=SC2154
# etcd remembers every machine as it was at the backup: Ready, and with its pods running.

is_among() {
    case " $2 " in *" $1 "*) ;; *) return 1 ;; esac
}

forget_pods() {
    $kubectl delete pods --all-namespaces --field-selector "spec.nodeName=$node" --force \
        --wait=false "$@" >/dev/null
}

nodes=$($kubectl get nodes -o 'jsonpath={.items[*].metadata.name}')
for node in $nodes; do
    if [ "$node" = "$master" ]; then
        forget_pods --selector 'tier!=control-plane'
    elif ! is_among "$node" "$listed"; then
        forget_pods
        $kubectl delete node "$node" >/dev/null
    elif ! is_among "$node" "$staying"; then
        is_among "$node" "$absent" || forget_pods
        $kubectl patch node "$node" --subresource status -p "$not_joined" >/dev/null
    fi
done
