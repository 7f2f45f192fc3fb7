#!/bin/sh
# Stands for iptables and its relatives in an image. The kernel has two separate rule sets, and a
# pod on the host's network must use the one that the host does. kubelet marks that one with a chain.
remembered=/run/iptables-backend

is_marked() {
  "/usr/sbin/xtables-$1-multi" iptables -w -t mangle -S KUBE-IPTABLES-HINT >/dev/null 2>&1
}

if ! { read -r backend <"$remembered"; } 2>/dev/null; then
  backend=
  if is_marked nft; then
    backend=nft
  # Merely asking the legacy rule set would load it, so look first whether it is in use.
  elif grep -qsx mangle /proc/net/ip_tables_names && is_marked legacy; then
    backend=legacy
  fi
  [ -z "$backend" ] || { echo "$backend" >"$remembered"; } 2>/dev/null
fi
exec "/usr/sbin/xtables-${backend:-nft}-multi" "${0##*/}" "$@"
