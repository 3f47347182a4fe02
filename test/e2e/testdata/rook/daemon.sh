#!/bin/sh
# Starts one daemon of the fixture with the name, the key and the data that Rook's has. The arguments are its type and its ID.
set -eu
type=$1 id=$2 dir=/var/lib/ceph/$1/ceph-$2 keyring=/etc/ceph/keyring-store/keyring
admin() { ceph --keyring "$keyring" "$@"; }
# key NAME CAPABILITY... keeps a key that exists, whatever its capabilities have become, as Rook's Secret does.
key() { admin auth get "$1" -o "$dir/keyring" || admin auth get-or-create "$@" -o "$dir/keyring"; }
export CEPH_ARGS="--mon-host $ROOK_CEPH_MON_HOST"
set -- --id "$id" --fsid "$FSID" --foreground --setuser ceph --setgroup ceph --default-log-to-stderr=true --default-log-to-file=false
mkdir -p "$dir" /run/ceph
chown ceph: /run/ceph

case $type in
mon)
	if [ ! -e "$dir/store.db" ]; then
		# shellcheck disable=SC2086 # It holds several arguments.
		monmaptool --create --fsid "$FSID" $MONITORS /tmp/monmap
		ceph-mon --id "$id" --mkfs --monmap /tmp/monmap --keyring "$keyring"
	fi
	set -- "$@" --public-addr "$ADDRESS" --public-bind-addr "$POD_IP" --mon-data-avail-warn 1
	;;
mgr)
	key "mgr.$id" mon 'allow profile mgr' mds 'allow *' osd 'allow *'
	;;
mds)
	key "mds.$id" mon 'allow profile mds' osd 'allow *' mds allow
	;;
osd)
	admin osd new "$ROOK_OSD_UUID" "$id"
	if ! ceph-bluestore-tool prime-osd-dir --dev "$ROOK_BLOCK_PATH" --path "$dir" --no-mon-config; then
		ln -s "$ROOK_BLOCK_PATH" "$dir/block"
		key "osd.$id" mon 'allow profile osd' mgr 'allow profile osd' osd 'allow *'
		admin auth get-key "osd.$id" | ceph-osd --id "$id" --mkfs --osd-uuid "$ROOK_OSD_UUID" --keyfile -
	fi
	ln -sf "$ROOK_BLOCK_PATH" "$dir/block"
	chown ceph: "$ROOK_BLOCK_PATH"
	set -- "$@" --crush-location "root=default host=$NODE"
	;;
rgw)
	key "client.rgw.$id.a" mon 'allow rw' osd 'allow rwx'
	chown -R ceph: "$dir"
	exec radosgw "$@" --id "rgw.$id.a" --keyring "$dir/keyring" --rgw-frontends 'beast port=8080' \
		--rgw-realm "$id" --rgw-zonegroup "$id" --rgw-zone "$id"
	;;
esac
chown -R ceph: "$dir"
exec "ceph-$type" "$@"
