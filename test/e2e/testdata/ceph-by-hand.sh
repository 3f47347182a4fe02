#!/bin/sh
# Starts the smallest Ceph as an administrator might have long ago: it speaks only msgr1, and knows nothing of Keelson.
# The argument is the address to listen on.
set -eu
address=$1 fsid=$(cat /proc/sys/kernel/random/uuid)
mkdir -p /etc/ceph /run/ceph /var/lib/ceph/osd/ceph-0 /var/lib/ceph/mgr/ceph-a /var/lib/ceph/mds/ceph-a
cat >/etc/ceph/ceph.conf <<END
[global]
fsid = $fsid
mon_host = [v1:$address:6789],[v1:$address:6790]
public_network = $address/24
ms_bind_msgr2 = false
mon_warn_on_msgr2_not_enabled = false
auth_allow_insecure_global_id_reclaim = false
mon_data_avail_warn = 1
mon_data_avail_crit = 1
mon_warn_on_pool_no_redundancy = false
mgr_initial_modules = iostat
osd_pool_default_size = 1
osd_pool_default_pg_num = 4
osd_pool_default_pg_autoscale_mode = off
osd_op_queue = wpq
END
ceph-authtool --create-keyring /etc/ceph/keyring --gen-key --name mon. --cap mon 'allow *'
ceph-authtool /etc/ceph/keyring --gen-key --name client.admin --cap mon 'allow *' --cap osd 'allow *' --cap mgr 'allow *' --cap mds 'allow *'
monmaptool --create --fsid "$fsid" --addv a "[v1:$address:6789]" /tmp/monmap
ceph-mon --id a --mkfs --monmap /tmp/monmap --keyring /etc/ceph/keyring
ceph-mon --id a

ceph auth get-or-create mgr.a mon 'allow profile mgr' osd 'allow *' mds 'allow *' -o /var/lib/ceph/mgr/ceph-a/keyring
ceph-mgr --id a
ceph osd new "$fsid"
ceph auth get-or-create osd.0 mon 'allow profile osd' mgr 'allow profile osd' osd 'allow *' -o /var/lib/ceph/osd/ceph-0/keyring
truncate --size 5G /var/lib/ceph/osd/ceph-0/block
ceph-osd --id 0 --mkfs --osd-uuid "$fsid"
# Debian's build finds its object classes only from the root, which a daemon that detaches itself leaves.
(cd / && exec ceph-osd --id 0 --foreground) &
ceph auth get-or-create mds.a mon 'allow profile mds' mgr 'allow profile mds' osd 'allow *' mds allow -o /var/lib/ceph/mds/ceph-a/keyring
ceph-mds --id a

for pool in volumes home_data home_meta; do ceph osd pool create "$pool"; done
rbd pool init volumes
rbd create --size 8 volumes/theirs
ceph fs new home home_meta home_data
: >/tmp/started
wait
