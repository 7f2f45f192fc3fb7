# shellcheck shell=sh disable=SC2154,SC2086
# Takes Kubernetes off a machine, from any state that an interrupted run may have left.
# It follows erase.sh. The machine's own containers, rules and files are not touched.

stop_unit() {
    systemctl --quiet --no-reload disable --now "$1" 2>/dev/null || true
}

# Podman and nerdctl publish ports through the same CNI plugin, in chains of the same names.
our_port_chains() {
    pods=$(find "$sandboxes" -mindepth 1 -maxdepth 1 -printf '%f|' 2>/dev/null || true)
    echo "$1" | grep -E "dnat name: .*\"(${pods}paictl|cbr0)\\\\\"" | grep -o 'CNI-DN-[0-9a-f]*' || true
}

remove_rules() {
    rules=$("$1-save" 2>/dev/null) || return 0
    ours='KUBE-|PAICTL-|FLANNEL-'
    for chain in $(our_port_chains "$rules"); do ours="$ours|$chain"; done
    if ! echo "$rules" | grep -vE "$ours" | grep -q -e '-j CNI-DN-'; then
        ours="$ours|CNI-HOSTPORT-|CNI-DN-"
    fi
    if echo "$rules" | grep -qE "$ours"; then
        echo "$rules" | grep -vE "$ours" | "$1-restore"
    fi
}

# In place, since it may be a bind mount, and without emptying it first, since the disk may be full.
remove_hosts_entry() {
    grep -q '# paictl$' /etc/hosts || return 0
    others=$(grep -v '# paictl$' /etc/hosts; echo .)
    printf %s "${others%.}" 1<>/etc/hosts
    truncate -s $((${#others} - 1)) /etc/hosts
}

sandboxes=$containerd_run/io.containerd.runtime.v2.task/k8s.io

exec 9>/run/paictl-kubeadm.lock
flock 9

stop_unit "$kubelet_unit"
# Stopping the pods' slice ends every container at once, whichever runtime started it.
systemctl kill --signal=KILL kubepods.slice 2>/dev/null || true
systemctl stop kubepods.slice 2>/dev/null || true
for unit in $units; do
    # Shims outlive containerd by design, in its cgroup.
    systemctl kill --signal=KILL "$unit" 2>/dev/null || true
    stop_unit "$unit"
done

# Each pod's network namespace is named in the record of its sandbox. One that was only just
# starting is in containerd's database alone.
cat "$sandboxes"/*/config.json "$containerd_root"/io.containerd.metadata.*/meta.db 2>/dev/null |
    grep -aoE 'netns/cni-[0-9a-f-]{36}' | sort -u | while read -r namespace; do
    ip netns delete "${namespace#netns/}" 2>/dev/null || true
done
for sandbox in "$sandboxes"/*; do
    [ ! -d "$sandbox" ] || rm -f /var/lib/cni/results/*-"${sandbox##*/}"-*
done
rm -f /var/lib/cni/results/paictl-*
for link in $links; do
    ip link delete "$link" 2>/dev/null || true
done
ip route flush proto "$route_protocol" 2>/dev/null || true
for tables in iptables ip6tables iptables-legacy ip6tables-legacy; do remove_rules "$tables"; done
[ ! -e "$firewall/removal.nft" ] || "$firewall/nft" -f "$firewall/removal.nft"
remove_hosts_entry

for account in root ${SUDO_USER:-}; do
    copy="$(getent passwd "$account" | cut -d: -f6)/.kube/config"
    # A file that has come to name other clusters too is the account's own.
    if grep -qsF "https://$api_name:" "$copy" && [ "$(grep -c ' server: ' "$copy")" = 1 ]; then
        rm -f "$copy"
    fi
done
for program in /usr/local/bin/kubectl /usr/local/bin/kubeadm /usr/local/bin/kubelet; do
    case $(readlink "$program") in "$install_root"/*) rm "$program" ;; esac
done

erase $kubernetes_files
find /var/log/containers/ -maxdepth 1 -lname '/var/log/pods/*' -delete 2>/dev/null || true
for folder in $folders; do erase_contents "$folder"; done
if [ -n "$etcd_data" ]; then
    erase "$etcd_data/member"
    remove_if_empty "$etcd_data"
fi
remove_if_empty $shared_folders

had_firewalld_zone=$(ls "$firewalld_zone" 2>/dev/null || true)
rm -f $files
[ -z "$had_firewalld_zone" ] || firewall-cmd --reload >/dev/null 2>&1 || true
systemctl daemon-reload
systemctl reset-failed $units 2>/dev/null || true

# Last, because this is what marks the machine as one that paictl may clean and set up again.
erase_contents "$settings"
rm -f "$state/kubeadm-unfinished"
remove_if_empty "$state"
