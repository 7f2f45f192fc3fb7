# shellcheck shell=sh disable=SC2154
# Makes $etcd_data the data of a new etcd with one member, from the snapshot on stdin.
umask 077
staging=$etcd_data/.restoring
trap 'rm -rf --one-file-system "$staging"' EXIT
rm -rf --one-file-system "$staging"
mkdir -p "$staging"
cat >"$staging/snapshot.db"
# Whoever watched the old cluster must find its revisions gone, and read everything anew.
had=$("$etcdutl" snapshot status "$staging/snapshot.db" -w json 2>/dev/null |
    sed 's/.*"revision":\([0-9]*\).*/\1/')
bump=$((revision - ${had:-0}))
[ "$bump" -gt 1000000 ] || bump=1000000
if ! "$etcdutl" snapshot restore "$staging/snapshot.db" --data-dir "$staging/data" \
    --name "$name" --initial-cluster "$name=$peer_url" --initial-advertise-peer-urls "$peer_url" \
    --initial-cluster-token "$token" --bump-revision "$bump" --mark-compacted >"$staging/log" 2>&1
then
    tail -n 3 "$staging/log" >&2
    exit 1
fi
mv --no-target-directory "$staging/data/member" "$etcd_data/member"
