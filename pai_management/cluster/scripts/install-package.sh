# shellcheck shell=sh disable=SC2154
# Installs $package. Automatic updates often hold apt's locks on a fresh machine: they get
# $patience seconds to finish, and then apt's own message names the holder.
deadline=$(($(date +%s) + patience))

patiently() {
    until said=$("$@" 2>&1 </dev/null); do
        if ! echo "$said" | grep -q 'Could not get lock' || [ "$(date +%s)" -ge "$deadline" ]; then
            echo "$said" >&2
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
    dnf install -qy "$package" >&2
fi
