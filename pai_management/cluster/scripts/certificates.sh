# shellcheck shell=sh disable=SC2154
# Functions that read and renew a machine's certificates, for paictl and for the machine's timer.
kubernetes=/etc/kubernetes
kubelet_client=/var/lib/kubelet/pki/kubelet-client-current.pem
kubelet_server=/var/lib/kubelet/pki/kubelet.crt
kept=$kubernetes/tmp/paictl-renewal
cut_short=$kept/unfinished

has_joined() { [ -e $kubernetes/kubelet.conf ] && [ ! -e "$kubeadm_unfinished" ]; }
is_master() { [ -e $kubernetes/manifests/kube-apiserver.yaml ]; }

control_plane_files() {
    for name in apiserver apiserver-etcd-client apiserver-kubelet-client front-proxy-client \
        etcd/server etcd/peer etcd/healthcheck-client; do
        echo "$kubernetes/pki/$name.crt"
    done
    printf "$kubernetes/%s.conf\n" admin controller-manager scheduler
    ls $kubernetes/super-admin.conf 2>/dev/null || true # Only the first master has one.
}

embedded() { awk -v key="client-$1-data:" '$1 == key { print $2 }' | base64 -d; }

# The certificate in a file or a kubeconfig, and never a key that lies beside it.
certificate_in() {
    case $1 in
    *.conf) embedded certificate < "$1" ;;
    *) sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$1" ;;
    esac 2>/dev/null || true
}

list_certificates() {
    has_joined || return 0
    if systemctl --quiet is-failed "$renewal_unit"; then echo failed
    elif [ -e $cut_short ] && flock -n /run/paictl-kubeadm.lock true; then echo interrupted
    elif systemctl --quiet is-active "$renewal_timer"; then echo on
    else echo off
    fi
    if is_master; then
        for file in $kubernetes/pki/ca.crt $kubernetes/pki/etcd/ca.crt \
            $kubernetes/pki/front-proxy-ca.crt $(control_plane_files); do
            name=${file#"$kubernetes"/}
            name=${name#pki/}
            echo "${name%.crt} $(certificate_in "$file" | base64 -w0)"
        done
    fi
    echo "kubelet-client $(certificate_in $kubelet_client | base64 -w0)"
    echo "kubelet-server $(certificate_in $kubelet_server | base64 -w0)"
}

# A machine need not have openssl. The end is the second date in the encoding, as YYMMDDhhmmssZ.
is_due() {
    end=$(certificate_in "$1" | grep -v CERTIFICATE | base64 -d | LC_ALL=C grep -aoE '[0-9]{12}Z' |
        sed -n '2s/Z//p')
    [ "20${end:-0}" -lt "$(date -u -d "+$due_days days" +%Y%m%d%H%M%S)" ]
}

# Given its settings, kubeadm does not ask the API server for them.
offline_kubeadm() {
    cat > $kept/kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: "$address"}
nodeRegistration: {name: "$node", criSocket: "unix://$socket"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version -o short)
END
    kubeadm "$@" --config $kept/kubeadm.yaml
}

# On a master: prints a certificate and a key for the kubelet of node $1.
issue_for_kubelet() {
    issued=$(offline_kubeadm kubeconfig user --org system:nodes --client-name "system:node:$1")
    printf '%s\n' "$issued" | embedded certificate
    printf '%s\n' "$issued" | embedded key
}

# $pem is what issue_for_kubelet printed. It is filed as kubelet itself would file it.
give_to_kubelet() {
    file=${kubelet_client%current.pem}$(date +%Y-%m-%d-%H-%M-%S).pem
    (umask 077 && printf '%s\n' "$pem" > "$file")
    sync "$file"
    ln -sfn "$file" $kubelet_client
}

begin_renewal() {
    exec 9>/run/paictl-kubeadm.lock
    flock 9
    (umask 077 && mkdir -p $kept)
    touch $cut_short
}

end_renewal() {
    rm -rf $cut_short $kept/before
    systemctl reset-failed "$renewal_unit" 2>/dev/null || true
}

# kubelet signs a new serving certificate when it finds none.
restart_kubelet() {
    rm -f $kubelet_server "${kubelet_server%.crt}.key"
    systemctl restart kubelet
    await "kubelet did not make its certificate" test -s $kubelet_server
}

await() {
    complaint=$1 deadline=$(($(date +%s) + 180))
    shift
    until "$@"; do
        [ "$(date +%s)" -lt "$deadline" ] || { echo "After 3 minutes, $complaint." >&2; exit 1; }
        sleep 1
    done
}

api_is_ready() {
    $kubectl --server "$api_server" get --raw /readyz --request-timeout=3s >/dev/null 2>&1
}

running() {
    tasks=$($ctr tasks list | awk '$3 == "RUNNING" { print $1 }')
    [ -z "$tasks" ] || $ctr containers list -q "labels.\"io.kubernetes.container.name\"==$1" |
        grep -Fx "$tasks" || true
}

is_running() { [ -n "$(running "$1")" ]; }

# kubelet starts them again. Their manifests stay in place, so no interruption can lose one.
# etcd is left running: it reads its files anew for each connection, and keeps its quorum so.
components="kube-controller-manager kube-scheduler kube-apiserver"
stop_components() {
    old=$(for component in $components; do running "$component"; done)
    for task in $old; do $ctr tasks kill "$task" 2>/dev/null || true; done
    # The API server would otherwise wait a minute for its watchers to leave.
    sleep 3
    for task in $old; do $ctr tasks kill --signal KILL "$task" 2>/dev/null || true; done
}

renew_control_plane() {
    # kubeadm writes in place, and needs the old file to make the new: a full disk must lose none.
    if [ ! -d $kept/before ]; then
        mkdir -p $kept/copying
        control_plane_files | xargs cp -p --parents -t $kept/copying
        mv $kept/copying $kept/before
    fi
    for file in $(control_plane_files); do
        certificate_in "$file" | grep -q 'END CERTIFICATE' || cp -p "$kept/before$file" "$file"
    done
    offline_kubeadm certs renew all >/dev/null
    sync -f $kubernetes
}

renew_master() {
    begin_renewal
    # One that was not ready may be waiting for the other masters' renewal.
    if api_is_ready; then was_ready=yes; else was_ready=; fi
    update_kubectl_copies
    renew_control_plane
    update_kubectl_copies
    pem=$(issue_for_kubelet "$node")
    give_to_kubelet
    stop_components
    # That also ends the back-off of a component that kept crashing.
    restart_kubelet
    [ -z "$was_ready" ] || await_master
    end_renewal
}

renew_worker() {
    begin_renewal
    [ -z "${pem:-}" ] || give_to_kubelet
    restart_kubelet
    end_renewal
}

await_master() {
    await "the API server is not ready" api_is_ready
    for component in $components; do await "$component is not running" is_running "$component"; done
}

# Only a ~/.kube/config that holds the admin's previous key is given the new one.
update_kubectl_copies() {
    previous=$kept/admin.conf
    [ "$(cat $previous 2>/dev/null)" != "$(cat $kubernetes/admin.conf)" ] || return 0
    grep -q client-key-data $kubernetes/admin.conf || return 0
    if grep -qs client-key-data $previous; then
        for account in ${SUDO_USER:-} $(awk -F: '$3 == 0 || $3 >= 1000 { print $1 }' /etc/passwd); do
            copy=$(as_account 'head -c 1M .kube/config' </dev/null) || continue
            renewed=$(printf '%s\n' "$copy" | with_new_credentials) || continue
            printf '%s\n' "$renewed" |
                as_account 'cat > .kube/config.new && mv .kube/config.new .kube/config' || true
        done
    fi
    cp -p $kubernetes/admin.conf $previous
}

# As the account itself, so that no link in its home can redirect root.
as_account() { timeout 10 runuser -u "$account" -- sh -c "umask 077; cd && $1" 2>/dev/null; }

with_new_credentials() {
    awk -v old="$previous" -v new=$kubernetes/admin.conf '
        FILENAME == old { if (/ client-/) field[$2] = $1; next }
        FILENAME == new { value[$1] = $2; next }
        $2 in field {
            held += field[$2] == "client-key-data:"
            sub(/[^ ]+$/, value[field[$2]])
        }
        { print }
        END { exit !held }' "$previous" $kubernetes/admin.conf -
}

# What the timer runs. On a worker, kubelet renews its client certificate itself.
renew_if_due() {
    has_joined || return 0
    files=$kubelet_server
    if is_master; then
        files="$files $kubelet_client $(control_plane_files)"
        (umask 077 && mkdir -p $kept)
        update_kubectl_copies # An upgrade renews admin.conf too.
    fi
    due=$(for file in $files; do ! is_due "$file" || echo "$file"; done)
    [ -n "$due" ] || [ -e $cut_short ] || return 0

    exec 8>>"$cluster_lock"
    flock 8
    echo "the renewal of certificates on $node" > "$cluster_lock"
    if is_master; then renew_master; else renew_worker; fi
    echo "Renewed the certificates of $node."
}
