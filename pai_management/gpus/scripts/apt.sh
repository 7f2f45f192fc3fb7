# shellcheck shell=sh
# `offers` prints what the machine's mirrors have of NVIDIA's driver; `install` takes packages.
export DEBIAN_FRONTEND=noninteractive LC_ALL=C
# needrestart would restart containerd and kubelet.
export NEEDRESTART_SUSPEND=1

# Automatic updates often hold apt's locks. A mirror that fails shows later, in what is not offered.
update() {
    for _ in $(seq 60); do
        said=$(apt-get update -q 2>&1 </dev/null) || true
        echo "$said" | grep -q 'Could not get lock' || break
        sleep 3
    done
    echo "$said" | grep -E '^(W|E|Err):' >&2 || true
}

# Debian keeps the driver outside `main`. Each of the machine's sources for Debian is repeated with
# the missing components, so that its mirror and its key stay the same.
add_non_free() {
    # shellcheck disable=SC2016
    targets=$(apt-get indextargets --format '$(REPO_URI) $(COMPONENT)' 'Origin: Debian')
    missing=
    for component in contrib non-free non-free-firmware; do
        echo "$targets" | grep -q " $component\$" || missing="$missing $component"
    done
    [ -n "$targets" ] && [ -n "$missing" ] || return 0
    mirrors=$(echo "$targets" | sed 's#/* .*##; s#^[^/]*/*##' | sort -u)
    list='' parts=''
    eval "$(apt-config shell list Dir::Etc::SourceList/f parts Dir::Etc::SourceParts/d)"
    lines=$(cat "$list" "$parts"*.list 2>/dev/null | grep -F "$mirrors" |
        sed -En "s/^(deb +(\[[^]]*\] +)?[^ ]+ +[^ ]+) (.* )?main( .*)?\$/\1$missing/p")
    blocks=$(for file in "$parts"*.sources; do grep -sv '^#' "$file" || true; echo; done |
        mirrors=$mirrors awk -v RS= -v missing="$missing" '
            BEGIN { split(ENVIRON["mirrors"], known, "\n") }
            /Components:[^\n]* main/ { for (n in known) if (index($0, known[n])) {
                sub(/Components:[^\n]*/, "Components:" missing); print $0 "\n"; break } }')
    [ -z "$lines" ] || echo "$lines" >"${parts}paictl-non-free.list"
    [ -z "$blocks" ] || echo "$blocks" >"${parts}paictl-non-free.sources"
    update
}

case $1 in
offers)
    update
    apt-cache show nvidia-kernel-dkms 2>/dev/null | grep -q . || add_non_free
    # The packages that keep the kernel up to date, such as linux-image-cloud-amd64.
    # shellcheck disable=SC2016
    dpkg-query -W -f '${db:Status-Status} ${Package}\n' 'linux-image-[a-z]*' 2>/dev/null |
        sed -n '/unsigned/d; s/^installed linux-image-/Flavour: /p'
    { apt-cache pkgnames linux-headers-; apt-cache pkgnames linux-modules-nvidia-; } |
        sed 's/^/Offered: /'
    { apt-cache pkgnames nvidia-driver-; apt-cache pkgnames nvidia-kernel-dkms; } |
        grep -Ex 'nvidia-driver-[0-9]+(-server)?(-open)?|nvidia-kernel-dkms' |
        xargs -r apt-cache show --no-all-versions
    ;;
install)
    shift
    apt-get install -qy --no-install-recommends -o DPkg::Lock::Timeout=600 \
        -o Dpkg::Options::=--force-confold "$@" >&2 </dev/null
    ;;
esac
