# shellcheck shell=sh
# Prints what decides about a machine's GPUs, and changes nothing.
# $1 is the folder of the bundle's toolkit, and $2 the file of the agents' shares.
set +e
exec 2>/dev/null
section() { printf '\n@@ %s\n' "$1"; }
listening() { ss -Hlx | grep -q "$1" && [ -S "/var/lib/kubelet/device-plugins/$1" ]; }

# shellcheck disable=SC1091
. /etc/os-release
section system; echo "${ID-} ${ID_LIKE-}"
section kernel; uname -r
section pci; grep -h -e DRIVER -e PCI_CLASS -e PCI_ID /sys/bus/pci/devices/*/uevent
section toolkit; PATH="$1:$PATH" nvidia-ctk --version
section shares; cat "$2"

section traits
systemd-detect-virt --quiet --container && echo container
od -An -j4 -N1 -tu1 /sys/firmware/efi/efivars/SecureBoot-* | grep -qw 1 && echo secure-boot
[ -d /sys/module/nouveau ] && echo nouveau
[ -d "/lib/modules/$(uname -r)/build" ] && echo headers
[ -e /dev/kfd ] && echo kfd
[ -x "$1/nvidia-ctk" ] && echo bundled-toolkit
listening nvidia-gpu.sock && echo nvidia-plugin
listening amd.com_gpu && echo amd-plugin
# Debian's modules have names of their own.
for module in nvidia nvidia-current nvidia-current-open; do
    modinfo "$module" >/dev/null && echo module
done
if smi=$(command -v nvidia-smi); then
    echo nvidia-smi
    smi=$(realpath "$smi")
    { dpkg -S "$smi" || rpm -qf "$smi"; } >/dev/null && echo packaged
fi
if command -v unattended-upgrade >/dev/null; then
    apt-config dump | grep -q '^APT::Periodic::Unattended-Upgrade "[1-9a]' &&
        ! apt-config dump | grep -q '^Unattended-Upgrade::Package-Blacklist:: .*nvidia' &&
        echo unattended-upgrades
fi
section cards
