# shellcheck shell=sh disable=SC2154
# Unpacks the tar stream on stdin, of $kibibytes, into $folder/$staged. The service sees none of it.
staging=$folder/$staged
rm -rf --one-file-system "$staging"
free=$(df -Pk "$folder/" | awk 'NR == 2 { print $4 }')
if [ "$free" -lt "$kibibytes" ]; then
    echo "$folder needs $((kibibytes / 1024)) MiB, and its disk has $((free / 1024)) MiB free." >&2
    exit 1
fi
trap 'rm -rf --one-file-system "$staging"' EXIT
mkdir -m 700 "$staging"
tar --extract --directory "$staging" --strip-components 1 --same-permissions --numeric-owner \
    --warning=no-timestamp
sync --file-system "$staging"
trap - EXIT
