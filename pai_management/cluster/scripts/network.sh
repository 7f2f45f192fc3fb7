#!/bin/sh
# Written by paictl. Brings this machine's pod routes and firewall rules to what network.env and
# the list of peers say. It is safe to run at any time, and drops no connection.
# shellcheck disable=SC2154,SC1091
set -eu
. "$(dirname "$0")/network.env"

name_the_api_server() {
    # cloud-init rewrites /etc/hosts at every boot. It may be a bind mount, so it is not replaced.
    entry="$api_address $api_name # paictl"
    grep -qxF "$entry" /etc/hosts && return
    others=$(grep -v '# paictl$' /etc/hosts || true; echo .) # The dot keeps blank last lines.
    # Written over and then cut to length: emptying it first would lose it on a full disk.
    printf '%s%s\n' "${others%.}" "$entry" 1<> /etc/hosts
    truncate -s "$(printf '%s%s\n' "${others%.}" "$entry" | wc -c)" /etc/hosts
}

lead_to_the_balancer() {
    [ "$api_address" = "${balancer%:*}" ] || return 0
    iptables-restore -w --noflush <<RULES
*nat
:PAICTL-OUTPUT - [0:0]
-A PAICTL-OUTPUT -d $api_address -p tcp --dport $api_port -j DNAT --to-destination $balancer
COMMIT
RULES
    jump nat OUTPUT
}

# A tunnel end's MAC address follows from its machine's address, so nothing has to be learnt.
mac='function mac(ip, n) {
    split(ip, n, ".")
    return sprintf("02:50:%02x:%02x:%02x:%02x", n[1], n[2], n[3], n[4])
}'

route_through_tunnel() {
    if ! ip link show "$tunnel" >/dev/null 2>&1; then
        ip link add "$tunnel" address "$(echo "$address" | awk "$mac"'{ print mac($1) }')" \
            type vxlan id 112 dstport "$tunnel_port" local "$address" nolearning
    fi
    ip link set "$tunnel" mtu "$mtu" up
    ip address replace "${pod_subnet%/*}/32" dev "$tunnel"
    awk -v self="$address" -v dev="$tunnel" "$mac"'
        $1 != self { print "fdb replace", mac($1), "dev", dev, "dst", $1 }
    ' "$peers" | bridge -batch -
    awk -v self="$address" -v dev="$tunnel" -v proto="$route_protocol" "$mac"'
        $1 != self {
            split($2, far_end, "/")
            print "neighbour replace", far_end[1], "lladdr", mac($1), "dev", dev, "nud permanent"
            print "route replace", $2, "via", far_end[1], "dev", dev, "onlink proto", proto
        }
    ' "$peers" | ip -batch -
    forget_departed_tunnel_ends
}

forget_departed_tunnel_ends() {
    ip -4 neighbour show dev "$tunnel" nud permanent | awk -v dev="$tunnel" '
        NR == FNR { listed[$2]; next }
        !(($1 "/24") in listed) { print "neighbour delete", $1, "dev", dev }
    ' "$peers" - | ip -batch -
    bridge fdb show dev "$tunnel" | awk -v dev="$tunnel" '
        NR == FNR { listed[$1]; next }
        $2 == "dst" && !($3 in listed) { print "fdb delete", $1, "dev", dev, "dst", $3 }
    ' "$peers" - | bridge -batch -
}

route_directly() {
    awk -v self="$address" -v dev="$link" -v proto="$route_protocol" '
        $1 != self { print "route replace", $2, "via", $1, "dev", dev, "proto", proto }
    ' "$peers" | ip -batch -
}

forget_departed_peers() {
    ip -4 route show proto "$route_protocol" |
        awk 'NR == FNR { listed[$2]; next } !($1 in listed) { print "route delete", $1 }' "$peers" - |
        ip -batch -
}

# At the head of each chain: Docker and ufw drop forwarded packets that nothing accepts first.
jump() {
    iptables -w -t "$1" -C "$2" -j "PAICTL-$2" 2>/dev/null || iptables -w -t "$1" -I "$2" -j "PAICTL-$2"
}

# A call still has the API's service address only if kube-proxy has not started yet. Let through, it
# would hang for half a minute, and CoreDNS with it. Refused, it is soon made again.
let_the_cluster_through() {
    iptables-restore -w --noflush <<RULES
*filter
:PAICTL-INPUT - [0:0]
:PAICTL-FORWARD - [0:0]
$(awk '{ print "-A PAICTL-INPUT -s", $1, "-j ACCEPT" }' "$peers")
-A PAICTL-INPUT -s $pod_range -j ACCEPT
-A PAICTL-FORWARD -s $pod_range -d $api_service -p tcp --dport 443 -j REJECT --reject-with tcp-reset
-A PAICTL-FORWARD -s $pod_range -j ACCEPT
-A PAICTL-FORWARD -d $pod_range -j ACCEPT
COMMIT
*nat
:PAICTL-POSTROUTING - [0:0]
-A PAICTL-POSTROUTING -s $pod_range ! -d $pod_range -j MASQUERADE --random-fully
COMMIT
RULES
    jump filter INPUT
    jump filter FORWARD
    jump nat POSTROUTING
}

# The job-firewall service leaves these, so that no pod starts unguarded after a boot.
restore_the_job_firewall() {
    [ -e "$firewall/boot.nft" ] || return 0
    "$firewall/nft" list chain inet paictl forward >/dev/null 2>&1 ||
        "$firewall/nft" -f "$firewall/boot.nft"
}

lead_to_the_balancer
name_the_api_server
case $mode in
    vxlan) route_through_tunnel ;;
    host-gw) route_directly ;;
    none) exit 0 ;; # The rules are the other network's business: ours would overrule its policies.
esac
forget_departed_peers
let_the_cluster_through
restore_the_job_firewall
