# shellcheck shell=sh disable=SC2154,SC2086
# Takes Kubernetes off a machine, from any state that an interrupted run may have left.
# The machine's own Docker and containerd, and their rules and folders, are not touched.

mounts_below() {
    # The kernel writes a space in a mount's path as \040.
    below="$(printf '%s\n' "$1" | sed 's/\\/\\134/g; s/ /\\040/g; s/\t/\\011/g')/" \
        awk 'index($5, ENVIRON["below"]) == 1 { print $5 }' /proc/self/mountinfo | sort -r
}

# A volume that is still mounted holds someone's data, so nothing is deleted through a mount.
erase() {
    folder=$(realpath -m "$1")
    [ -e "$folder" ] || return 0
    mounts_below "$folder" | sed 's/\\/\\0/g' | while read -r mount; do
        umount "$(printf %b "$mount")" || true
    done
    if [ -n "$(mounts_below "$folder")" ]; then
        echo "Nothing in $folder was deleted, because this is still mounted:" >&2
        mounts_below "$folder" >&2
        exit 1
    fi
    # The folder itself may be a disk of its own, or a link to one.
    find "$folder" -mindepth 1 -delete
    rmdir "$1" 2>/dev/null || true
}

stop_unit() {
    systemctl --quiet --no-reload disable --now "$1" 2>/dev/null || true
}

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

# Each pod's network namespace is named in the record of its sandbox.
cat "$containerd_run"/io.containerd.runtime.v2.task/k8s.io/*/config.json 2>/dev/null |
    grep -o 'netns/cni-[0-9a-f-]*' | sort -u | while read -r namespace; do
    ip netns delete "${namespace#netns/}" 2>/dev/null || true
done
rm -f /var/lib/cni/results/paictl-*
for link in $links; do
    ip link delete "$link" 2>/dev/null || true
done
ip route flush proto "$route_protocol" 2>/dev/null || true
for tables in iptables ip6tables iptables-legacy ip6tables-legacy; do
    rules=$("$tables-save" 2>/dev/null) || continue
    ours='KUBE-|PAICTL-|FLANNEL-|CNI-HOSTPORT-|CNI-DN-'
    if echo "$rules" | grep -qE "$ours"; then
        echo "$rules" | grep -vE "$ours" | "$tables-restore"
    fi
done
[ ! -e "$firewall/removal.nft" ] || "$firewall/nft" -f "$firewall/removal.nft"
if grep -q '# paictl$' /etc/hosts; then
    others=$(grep -v '# paictl$' /etc/hosts || true)
    printf '%s\n' "$others" > /etc/hosts
fi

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

for folder in $folders; do erase "$folder"; done
[ -z "$etcd_data" ] || erase "$etcd_data/member"
[ -z "$etcd_data" ] || rmdir "$etcd_data" 2>/dev/null || true

had_firewalld_zone=$(ls "$firewalld_zone" 2>/dev/null || true)
rm -f $files
[ -z "$had_firewalld_zone" ] || firewall-cmd --reload >/dev/null 2>&1 || true
systemctl daemon-reload
systemctl reset-failed $units 2>/dev/null || true

# Last, because this is what marks the machine as one that paictl may clean and set up again.
erase "$settings"
rm -f "$state/kubeadm-unfinished"
rmdir "$state" 2>/dev/null || true
