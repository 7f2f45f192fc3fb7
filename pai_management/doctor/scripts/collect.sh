# shellcheck shell=sh disable=SC2154,SC2086
# Prints this machine's state and logs, each in a section named after its file in the bundle.
# The caller sets $units, $files, $namespaces, $ctr and $budget, the most bytes to print.

logs=$(for namespace in $namespaces; do
    find /var/log/pods/"$namespace"_* -name '*.log' -size +0 -printf '%T@ %p\n'
done | sort -rn | head -n 200 | cut -d' ' -f2-)
# shellcheck disable=SC2116
share=$((budget / ($(echo $logs $units $files | wc -w) + 16)))
[ "$share" -le 2000000 ] || share=2000000

# Keeps the end, from a whole line on: half a secret would not be recognised.
keep() {
    section "$1"
    shift
    { echo; timeout -s KILL 20 "$@" 2>&1; } | tail -c "$share" | tail -n +2
}

keep system.txt sh -c 'uname -a; cat /etc/os-release /proc/uptime /proc/loadavg /proc/meminfo'
keep processes.txt ps -eo pid,ppid,stat,etimes,pcpu,rss,comm
keep disks.txt sh -c 'df -hlT -x overlay; df -il -x overlay'
keep mounts.txt findmnt --list --output TARGET,SOURCE,FSTYPE,VFS-OPTIONS
keep network.txt sh -c 'ip -d address; ip route; ip neighbour; ss -lntup; cat /etc/resolv.conf /etc/hosts'
keep iptables.txt iptables-save --counters
keep units.txt systemctl list-units --all --no-pager 'paictl*' 'kubelet*'
keep containers.txt $ctr --connect-timeout 2s tasks list
keep kernel.log dmesg --ctime
command -v nvidia-smi >/dev/null && keep nvidia-smi.txt nvidia-smi
for unit in $units; do
    keep "journal/$unit.log" journalctl --quiet --lines 5000 --output short-iso --unit "$unit"
done
for file in $files; do
    [ ! -f "$file" ] || keep "files$file" cat "$file"
done
for log in $logs; do
    keep "pods/$(echo "${log#/var/log/pods/}" | sed -E 's,_[0-9a-f-]+/,/,')" tail -c "$((share + 1))" "$log"
done
