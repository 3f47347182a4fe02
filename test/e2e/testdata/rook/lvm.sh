#!/bin/sh
# Starts an OSD that ceph-volume has made, as Rook does in its mode "lvm". At the first start, PREPARE says how to make it.
set -eu
id=$2 keyring=/etc/ceph/keyring-store/keyring
export DM_DISABLE_UDEV=1 CEPH_VOLUME_SKIP_RESTORECON=1
unset CEPH_CONF
printf '[global]\nfsid = %s\nmon_host = %s\n' "$FSID" "$ROOK_CEPH_MON_HOST" >/etc/ceph/ceph.conf
cat >/etc/lvm/lvm.conf <<END
activation { udev_sync = 0 udev_rules = 0 }
devices { obtain_device_list_from_udev = 0 }
END
mkdir -p /var/lib/ceph/bootstrap-osd /run/ceph
chown ceph: /run/ceph

if ! lvs -o tags | grep -q "$ROOK_OSD_UUID"; then
	ceph --keyring $keyring auth get-or-create client.bootstrap-osd mon 'allow profile bootstrap-osd' -o /var/lib/ceph/bootstrap-osd/ceph.keyring
	# shellcheck disable=SC2086 # It holds several arguments.
	ceph-volume lvm prepare --no-systemd --osd-id "$id" --osd-fsid "$ROOK_OSD_UUID" $PREPARE
fi
ceph-volume lvm activate --no-systemd "$id" "$ROOK_OSD_UUID"
exec ceph-osd --id "$id" --foreground --setuser ceph --setgroup ceph --default-log-to-stderr=true --default-log-to-file=false \
	--crush-location "root=default host=$NODE" --osd-mclock-skip-benchmark=true
