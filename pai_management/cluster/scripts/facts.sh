# shellcheck shell=sh disable=SC2154
# Prints all that paictl needs to know of a machine, and changes nothing.
# The caller sets $state, $settings, $etcd_data, $watched_files, $watched_units and $list_nodes.
set +e
exec 2>/dev/null
section() { printf '\n@@ %s\n' "$1"; }
# Starting a program costs more than reading a small file, and this runs on every machine.
show() { while IFS= read -r line || [ -n "$line" ]; do printf '%s\n' "$line"; done <"$1"; }

section hostname; uname -n
section architecture; uname -m
section os; show /etc/os-release
section machine-id; show /etc/machine-id
section product-uuid; show /sys/class/dmi/id/product_uuid
section container; systemd-detect-virt --container
section uid-map; show /proc/self/uid_map
section cgroup; stat -f -c %T /sys/fs/cgroup
section cores; getconf _NPROCESSORS_ONLN
section memory; read -r total </proc/meminfo && echo "$total"
section disk; df -Pk /var/lib
section nvidia
command -v nvidia-smi >/dev/null &&
    timeout 10 nvidia-smi --query-gpu=name --format=csv,noheader || echo failed
section pci; grep -h -e DRIVER -e PCI_CLASS -e PCI_ID /sys/bus/pci/devices/*/uevent

section addresses; ip -o -4 address show
section links; ip -o link show
section routes; ip -4 route show
section listeners; ss -Hlntup
section resolvers; show /etc/resolv.conf
section resolved-resolvers; show /run/systemd/resolve/resolv.conf
section ufw; [ -e /etc/ufw/ufw.conf ] && grep '^ENABLED=yes' /etc/ufw/ufw.conf
section sysctls
grep -H . /proc/sys/net/ipv4/ip_forward /proc/sys/net/ipv4/tcp_retries2 \
    /proc/sys/net/bridge/bridge-nf-call-iptables

section swaps; tail -n +2 /proc/swaps
section fstab; cat /etc/fstab
section fstab-mode; stat -L -c %a /etc/fstab

section programs
for program in ip ss bridge iptables tar gzip awk flock apt-get dnf; do
    command -v "$program" >/dev/null && echo "$program"
done

section paths
for path in /run/systemd/system /etc/NetworkManager/conf.d "$etcd_data/member" \
    /etc/kubernetes/kubelet.conf /etc/kubernetes/manifests/*.yaml "$state/kubeadm-unfinished" \
    /etc/kubernetes/paictl-promotion-unfinished \
    /etc/systemd/system/kubelet.service /usr/lib/systemd/system/kubelet.service \
    /etc/systemd/system/kubelet.service.d /etc/rancher/k3s /etc/rancher/rke2 /var/snap/microk8s; do
    [ -e "$path" ] && echo "$path"
done

# shellcheck disable=SC2086
{
    section files; sha256sum $watched_files
    section units; systemctl show --property=Id,ActiveState $watched_units
}
# From the disk: what `systemctl show` says of this is as old as the last daemon-reload.
section enabled
for unit in $watched_units; do
    for link in /etc/systemd/system/*.wants/"$unit"; do [ -e "$link" ] && echo "$unit"; done
done
section applied; cd "$state/applied" && grep -H . -- *
section membership; show "$settings/membership.json"

if [ -n "$list_nodes" ]; then
    section nodes
    eval "$list_nodes" || echo unanswered
fi
section clock; date +%s
