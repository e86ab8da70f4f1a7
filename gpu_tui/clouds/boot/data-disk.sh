#!/bin/bash
# Mounts the data disk at /data. Only a disk that holds no signature at all is formatted.
set -euo pipefail
# shellcheck source=/dev/null
. /etc/gpu-tui/settings
device=$(compgen -G "$DATA_DEVICE" | grep -v -- '-part[0-9]*$' | sed -n 1p)
blockdev --getsize64 "$device" # blkid answers 2 for an unreadable disk too
found=0
blkid -p "$device" || found=$?
if [ "$found" = 2 ]; then mkfs.ext4 -m 0 -L data "$device"; fi
mkdir -p /data
mountpoint -q /data || mount "$device" /data
if [ "$found" = 2 ]; then chmod 1777 /data; fi
resize2fs "$device" || echo "the file system was not grown"
