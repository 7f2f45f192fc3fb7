#!/bin/bash
# Copies, imports, inits and joins, and checks nothing. Machines work side by side where they can.
#   bootup.sh copy|init|both KIT MASTER WORKER...    with ssh's options in $SSH_OPTIONS
# shellcheck disable=SC2029,SC2086
set -eu
work=$1 kit=$2 master=$3
shift 3
socket=/run/paictl-containerd/containerd.sock

on() { ssh $SSH_OPTIONS "root@$1" "set -e; PATH=/opt/paictl/bin:\$PATH; $2"; }

copy() {
    [ "$work" != init ] || return 0
    on "$1" 'tar -xz -C /' <"$kit/programs.tar.gz"
    tar -c -C "$kit/$1/files" etc | on "$1" '
        tar -x --no-overwrite-dir -C /
        mkdir -p /etc/kubernetes/manifests
        sysctl -q -p /etc/sysctl.d/99-zz-paictl.conf
        systemctl --quiet enable --now paictl-containerd paictl-network kubelet'
    on "$1" "ctr --address $socket --namespace k8s.io images import --local -" <"$kit/$1/images.tar"
}

await_all() { for job in "${started[@]}"; do wait "$job"; done; started=(); }

started=()
for worker; do
    copy "$worker" &
    started+=($!)
done
copy "$master"
[ "$work" = copy ] || on "$master" 'kubeadm init --config /etc/paictl/kubeadm.yaml >/dev/null'
await_all
[ "$work" != copy ] || exit 0
echo "✓ until kubeadm init is done ($SECONDS s)"

# The usual join command would wait some seconds for its token to be signed.
credentials=$(on "$master" 'cat /etc/kubernetes/admin.conf')
for worker; do
    on "$worker" "umask 077; cat >/etc/paictl/discovery; umask 022; kubeadm join --cri-socket unix://$socket \
        --discovery-file /etc/paictl/discovery --ignore-preflight-errors all" <<<"$credentials" &
    started+=($!)
done
await_all
echo "✓ until all have joined ($SECONDS s)"
on "$master" 'timeout 300 sh /etc/paictl/finish.sh'
