# shellcheck shell=sh disable=SC2154,SC2086
# Tries the network from this machine, all at once. Each line of $probes is a kind, an address and
# a number, and is printed again with its result. The caller also sets $busybox, $dns_name,
# $own_pod (the address of a pod here, if there is one) and $logs (containers' folders).

tcp() {
    "$busybox" nc -w 3 "$1" "$2" -e true || "$busybox" nc -w 2 "$1" "$2" -e true || { echo 0; return; }
    echo 1
}

echoes() { "$busybox" ping -c 1 -W 2 -s $(($2 - 28)) "$1" >/dev/null && echo "$2"; }

# The largest packet that comes back, of the usual sizes up to $2.
packet() {
    echoes "$1" "$2" && return
    {
        echo 0
        for size in 84 576 1200 1280 1350 1400 1420 1450 1460 1480 1492 1500 4000 8000; do
            [ "$size" -ge "$2" ] || echoes "$1" "$size" &
        done
        echoes "$1" "$2"
        wait
    } | sort -n | tail -n 1
}

dns() {
    $in_pod timeout 8 "$busybox" nslookup -type=a "$dns_name" "$1" | grep -c -m 1 '^Name:'
}

# Any reply will do, even that there is no such name.
upstream() {
    timeout 8 "$busybox" nslookup -type=a invalid. "$1" | grep -c -m 1 -e '^Server:' -e 'server can'
}

in_pod=
for network in ${own_pod:+/run/netns/cni-*}; do
    if nsenter --net="$network" ip -o -4 address | grep -qF " $own_pod/"; then
        in_pod="nsenter --net=$network"
        break
    fi
done

section results
[ ! -x "$busybox" ] || echo "$probes" | {
    started=0
    while read -r kind address number; do
        [ -n "$kind" ] || continue
        echo "$kind $address $number $("$kind" "$address" "$number")" &
        started=$((started + 1))
        [ $((started % 128)) -ne 0 ] || wait
    done
    wait
}

for folder in $logs; do
    section log "$folder"
    last_words "$folder"
done
