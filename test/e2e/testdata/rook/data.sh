#!/bin/sh
# Makes in Ceph what Rook makes for cluster.yaml.
set -eu
export CEPH_ARGS="--mon-host $ROOK_CEPH_MON_HOST --keyring /etc/ceph/keyring-store/keyring"
# pool APPLICATION NAME... gives each pool a rule of its own name.
pool() {
	application=$1
	shift
	for name; do
		echo "osd crush rule create-replicated $name default host"
		echo "osd pool create $name 4 4 replicated $name"
		echo "osd pool application enable $name $application"
	done
}
{
	echo config set global osd_pool_default_pg_autoscale_mode off
	echo config set mon auth_allow_insecure_global_id_reclaim false
	pool rbd blocks headers
	pool cephfs files-metadata files-data
	pool rgw .rgw.root
	for part in control meta log otp buckets.index buckets.non-ec buckets.data; do pool rgw "objects.rgw.$part"; done
	echo osd erasure-code-profile set coded_ecprofile k=2 m=1 crush-failure-domain=host
	echo osd pool create coded 4 4 erasure coded_ecprofile
	echo osd pool set coded allow_ec_overwrites true
	echo osd pool application enable coded rbd
	echo fs new files files-metadata files-data
	echo fs set files allow_standby_replay true
} | sed 's/^osd pool create \.rgw.*/& --yes-i-really-mean-it/' | ceph >&2
rbd pool init blocks
rbd pool init headers

rgw() { radosgw-admin "$@" --rgw-realm objects --rgw-zonegroup objects --rgw-zone objects; }
{
	radosgw-admin realm create --rgw-realm objects
	radosgw-admin zonegroup create --rgw-realm objects --rgw-zonegroup objects --master
	rgw zone create --master
	rgw period update --commit
} >&2
rgw user create --uid obc-default-photos --display-name photos | sed -n 's/.*"\(access\|secret\)_key": "\([^"]*\)".*/\2/p'
ceph auth get-or-create-key client.app mon 'profile rbd, allow r' mds 'allow rw' osd 'profile rbd, allow rw tag cephfs data=files'
