# shellcheck shell=sh disable=SC2154
# Whatever the machine already has under these names is left alone.
for program in kubectl kubeadm kubelet; do
    [ -e "/usr/local/bin/$program" ] || ln -sfn "$bin/$program" "/usr/local/bin/$program"
done

# As the account itself, so that no link in its home can redirect root. A read-only or missing
# home is no reason to stop: `sudo kubectl` still works.
for account in root ${SUDO_USER:-}; do
    runuser -u "$account" -- sh -c \
        'umask 077; cd && mkdir -p .kube && { [ -s .kube/config ] || cat > .kube/config; }' \
        < "$kubeconfig" || true
done
