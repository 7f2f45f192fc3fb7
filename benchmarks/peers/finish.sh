#!/bin/sh
# On the master: adds CoreDNS, and ends when every node is Ready and the cluster's DNS answers.
set -eu
export KUBECONFIG=/etc/kubernetes/admin.conf PATH="/opt/paictl/bin:$PATH"

kubectl apply --server-side --validate=false -f /etc/paictl/coredns.yaml
kubectl wait nodes --all --for=condition=Ready --timeout=3m
server=$(kubectl -n kube-system get service kube-dns -o 'jsonpath={.spec.clusterIP}')
until timeout 0.5 /opt/paictl/runtime/busybox nslookup -type=a kubernetes.default.svc.cluster.local "$server" >/dev/null 2>&1; do
    sleep 0.2
done
