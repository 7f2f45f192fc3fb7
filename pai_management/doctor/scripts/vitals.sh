# shellcheck shell=sh disable=SC2154,SC2086
# What is at work on this machine. The caller sets $units, $folders (one a line), $api_name, $ctr,
# $busybox, $receipts (a pattern) and, on a master, $components and $kubectl.

fetch() { timeout 8 "$busybox" wget -q -Y off -O /dev/null "http://127.0.0.1:$1"; }
show_units() { systemctl show --property=Id,ActiveState,NRestarts $units; }

# One that crashes has had time to do so again before it is given up.
answers() {
    deadline=$(($(date +%s) + 5))
    until "$@" >/dev/null; do
        [ "$(date +%s)" -lt "$deadline" ] || return 1
        sleep 1
    done
}
expect() {
    unit=$1
    shift
    ! systemctl --quiet is-active "$unit" || answers "$@" || echo "$unit"
}

section units-before; show_units
silent=$(
    expect paictl-containerd.service timeout 8 $ctr version &
    [ ! -x "$busybox" ] || expect kubelet.service fetch 10248/healthz
    wait
)
section silent; echo "$silent"
section units; show_units
for unit in $units; do
    # From the disk: what `systemctl show` says of this is as old as the last daemon-reload.
    section setting "$unit"; systemctl is-enabled "$unit"
    section journal "$unit"
    journalctl --quiet --lines 5 --output cat "_SYSTEMD_UNIT=$unit" | cut -c 1-300
done

echo "$folders" | while read -r folder; do
    section disk "$folder"
    # A dead disk or server can hang whatever touches it.
    said=$(timeout -s KILL 8 ls -f -- "$folder/" 2>&1 >/dev/null)
    case $? in
        0) df -k --output=used,avail,iused,iavail,target -- "$folder/" | tail -n 1 ;;
        124 | 137) echo "error: it does not answer" ;;
        *) echo "error: ${said##*: }" ;;
    esac
done
section mounts; grep -v -e ' /var/lib/kubelet/pods/' -e ' /run/paictl-containerd/' /proc/self/mounts

section receipts; ls -d $receipts
section api-address; timeout 3 getent hosts "$api_name"
section rules
timeout 8 iptables-save | grep -e '^\*' -e ' -j DROP' -e ' -j REJECT' -e ' -j PAICTL-' | grep -v '^-A KUBE-'

[ -n "$components" ] || exit 0
for component in $components; do
    section log "$component"
    last_words /var/log/pods/kube-system_"$component"-*/"$component"
done
said=$(
    { fetch '2381/health?serializable=true&exclude=NOSPACE' && echo etcd-runs; } &
    { fetch '2381/health?exclude=NOSPACE' && echo etcd-has-quorum; } &
    { fetch 2381/health && echo etcd-has-room; } &
    answers timeout 8 $kubectl get --raw /readyz && echo api-is-ready
    wait
)
section signs; echo "$said"
