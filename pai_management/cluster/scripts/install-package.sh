# shellcheck shell=sh disable=SC2154
# Installs $package. Automatic updates often hold apt's locks on a fresh machine: they get
# $patience seconds to finish, and then apt's own message names the holder.
deadline=$(($(date +%s) + patience))
said=$(mktemp)
trap 'rm -f "$said"' EXIT

# In a session of its own, which outlives paictl: an interrupted dpkg has to be mended by hand.
patiently() {
    until setsid --wait "$@" >"$said" 2>&1 </dev/null & wait $!; do
        if ! grep -q 'Could not get lock' "$said" || [ "$(date +%s)" -ge "$deadline" ]; then
            cat "$said" >&2
            return 1
        fi
        sleep 1
    done
}

if command -v apt-get >/dev/null; then
    export DEBIAN_FRONTEND=noninteractive
    patiently apt-get update -q
    patiently apt-get install -qy --no-install-recommends "$package"
else
    patiently dnf install -qy "$package"
fi
