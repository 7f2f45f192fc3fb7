# shellcheck shell=sh disable=SC2154,SC2016
# Runs on the master once the DaemonSet $name exists, and removes it. For each failure on one of
# $nodes it prints a line: pod, traffic or dns; the node; a detail.
trap '$kubectl delete daemonset "$name" --wait=false >/dev/null' EXIT

running_pods() {
    $kubectl get pods -l "app=$name" -o go-template='{{range .items}}
        {{- if and (eq .status.phase "Running") (not .metadata.deletionTimestamp) -}}
        {{.spec.nodeName}} {{.metadata.name}} {{.status.podIP}}{{"\n"}}{{end}}{{end}}' |
        awk -v nodes="$nodes" 'BEGIN { split(nodes, list); for (i in list) ours[list[i]] } $1 in ours'
}

expected=$(echo "$nodes" | wc -w)
deadline=$(($(date +%s) + 90))
until pods=$(running_pods) && [ "$(echo "$pods" | grep -c .)" -ge "$expected" ]; do
    if [ "$(date +%s)" -ge "$deadline" ]; then
        for node in $nodes; do
            echo "$pods" | cut -d' ' -f1 | grep -qxF "$node" && continue
            pod=$($kubectl get pods -l "app=$name" --field-selector "spec.nodeName=$node" -o name)
            echo "pod $node $($kubectl get events --no-headers -o custom-columns=:.message \
                --field-selector "involvedObject.name=${pod#pod/}" | tail -n 1)"
        done
        exit 0
    fi
    sleep 0.3
done

# The file is megabytes long, so that a wrong MTU shows as well.
inside_pod='
    retry() {
        deadline=$(($(/runtime/busybox date +%s) + $1)); shift
        until /runtime/busybox timeout "$@" >/dev/null 2>&1; do
            [ "$(/runtime/busybox date +%s)" -lt "$deadline" ] || return 1
            /runtime/busybox sleep 0.2
        done
    }
    retry 15 5 /runtime/busybox wget -q -O /dev/null "http://$3:8080/busybox" || echo "traffic $1 $2"
    retry 60 1 /runtime/busybox nslookup -type=a "$4" || echo "dns $1"
'
# Each line gains the next line's node and address, and the last gains the first's.
echo "$pods" | awk '
    { node[NR] = $1; pod[NR] = $2; address[NR] = $3 }
    END { for (i = 1; i <= NR; i++) print pod[i], node[i], node[i % NR + 1], address[i % NR + 1] }
' | {
    started=0
    while read -r pod node next_node next_address; do
        $kubectl exec "$pod" -- /runtime/busybox sh -c "$inside_pod" probe \
            "$node" "$next_node" "$next_address" "$service" </dev/null ||
            echo "pod $node The API server cannot reach this machine on port 10250." &
        started=$((started + 1))
        [ $((started % 32)) -ne 0 ] || wait
    done
    wait
}
