#!/bin/sh
# Makes in Ceph what ceph-csi makes for a block and a file volume with a snapshot each. The arguments are the UUIDs of the
# volumes and of the snapshots. Each volume has a file, which says "old" in its snapshot and "new" in itself.
set -eu
volume=csi-vol-$1 snapshot=csi-snap-$2
ceph >&2 <<END
config set global osd_pool_default_size 1
config set global osd_pool_default_pg_num 2
osd pool create blocks
osd pool create files-metadata
osd pool create files-data
fs new files files-metadata files-data
END
rbd pool init blocks

cd "$(mktemp -d)"
mkdir tree
for text in old new; do
	echo $text >tree/file
	mkfs.ext4 -q -d tree $text.img 64M >&2
done
rbd import --no-progress --image-feature layering,exclusive-lock,object-map,fast-diff,deep-flatten old.img "blocks/$volume"
rbd snap create --no-progress "blocks/$volume@$snapshot"
rbd clone --rbd-default-clone-format 2 --image-feature layering,deep-flatten "blocks/$volume@$snapshot" "blocks/$snapshot"
rbd snap rm --no-progress "blocks/$volume@$snapshot"
rbd snap create --no-progress "blocks/$snapshot@$snapshot"
python3 - "$volume" <<'END'
import sys, rados, rbd
with rados.Rados(conffile="") as ceph, rbd.Image(ceph.open_ioctx("blocks"), sys.argv[1]) as image:
    image.write(open("new.img", "rb").read(), 0)
END
