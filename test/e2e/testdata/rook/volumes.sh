#!/bin/sh
# Makes in Ceph what ceph-csi makes for a block volume with a snapshot and a clone, and the pools of a filesystem. The
# arguments are the UUIDs of the volume, the snapshot and the clone. The volume has a file, which says "old" in the snapshot
# and the clone, and "new" in itself.
set -eu
volume=csi-vol-$1 snapshot=csi-snap-$2 clone=csi-vol-$3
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
derive() {
	rbd snap create --no-progress "blocks/$1@$2"
	rbd clone --rbd-default-clone-format 2 --image-feature layering,deep-flatten "blocks/$1@$2" "blocks/$2"
	rbd snap rm --no-progress "blocks/$1@$2"
}
derive "$volume" "$clone-temp"
derive "$clone-temp" "$clone"
derive "$volume" "$snapshot"
rbd snap create --no-progress "blocks/$snapshot@$snapshot"
python3 - "$volume" <<'END'
import sys, rados, rbd
with rados.Rados(conffile="") as ceph, rbd.Image(ceph.open_ioctx("blocks"), sys.argv[1]) as image:
    image.write(open("new.img", "rb").read(), 0)
END

rados -p blocks setomapval csi.volumes.default csi.volume.pvc-block "$1"
rados -p blocks setomapval "csi.volume.$1" csi.volname pvc-block
rados -p blocks setomapval "csi.snap.$2" csi.source "$volume"
rados -p files-metadata -N csi setomapval csi.volumes.default csi.volume.pvc-files "$1"
rados -p files-metadata -N csi setomapval "csi.volume.$1" csi.volname pvc-files
rados -p files-metadata -N csi setomapval "csi.snap.$2" csi.source "$volume"
