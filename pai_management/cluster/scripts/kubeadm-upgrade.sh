# shellcheck shell=sh disable=SC2154
# Runs `kubeadm upgrade $action` with $configuration, holding $lock.
exec 9>"$lock"
flock 9
folder=/etc/kubernetes/tmp
mkdir -p "$folder"
chmod 700 "$folder"
printf %s "$configuration" > "$folder/paictl-upgrade.yaml"

# In a session of its own, so that it outlives paictl: kubeadm undoes a step that fails, but one
# that is killed can leave the control plane without a manifest. `apply` asks before it starts.
if ! echo y | setsid -w kubeadm upgrade "$action" --config "$folder/paictl-upgrade.yaml" \
    > "$folder/paictl-upgrade.log" 2>&1; then
    grep -v -e WARNING -e '^To see the stack' "$folder/paictl-upgrade.log" |
        tail -n 8 | cut -c 1-400 >&2
    exit 1
fi
