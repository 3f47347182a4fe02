package health

// advice says what a health code means for the data, and what to do. CLUSTER stands for the cluster's name.
type advice struct {
	atRisk      bool
	means, next string
}

const (
	safe = "No data is at risk"
	// These two stand for advice that depends on why the daemons are down.
	forOSDs  = "<OSDS>"
	forMons  = "<MONS>"
	makeRoom = "Add disks, or delete claims and run `keelson volume purge`"
	seeNodes = "`kubectl get storagenodes` says why"
)

var advices = map[string]advice{
	"MON_DOWN":                       {false, safe + ", but the quorum has less to spare", forMons + ". A monitor that stays away is replaced after spec.ceph.monitors.failoverAfter, if another node can take it"},
	"MON_CLOCK_SKEW":                 {false, safe + ", but the monitors may lose their quorum", "Keep the nodes' clocks in step with NTP"},
	"MON_DISK_LOW":                   {false, safe + " yet; a monitor stops when its filesystem is full", "Free space under the cluster's dataDir"},
	"MON_DISK_CRIT":                  {false, safe + ", but the monitor is about to stop", "Free space under the cluster's dataDir now"},
	"MON_DISK_BIG":                   {false, safe, "The store shrinks by itself once every placement group is clean"},
	"MON_NETSPLIT":                   {false, safe + ", but monitors cannot reach each other", "Check the network between their nodes"},
	"MGR_DOWN":                       {false, safe + " and I/O goes on, but no file volume can be made", seeNodes},
	"MGR_MODULE_ERROR":               {false, safe, "Run `keelson ceph CLUSTER -- mgr fail` to restart the manager"},
	"OSD_DOWN":                       {true, "Data has fewer copies until it returns or they are made anew", forOSDs},
	"OSD_HOST_DOWN":                  {true, "Data has fewer copies until it returns or they are made anew", forOSDs},
	"OSD_RACK_DOWN":                  {true, "Data has fewer copies until it returns or they are made anew", forOSDs},
	"OSD_ZONE_DOWN":                  {true, "Data has fewer copies until it returns or they are made anew", forOSDs},
	"OSD_ROOT_DOWN":                  {true, "No data can be reached", forOSDs},
	"BLUEFS_SPILLOVER":               {false, safe + ", but metadata that has outgrown its slice is on the slower disk", "Run `keelson ceph CLUSTER -- tell osd.N compact`. If it comes back, raise database.size, add a fast disk, and run `keelson disk rebuild`"},
	"OSD_NEARFULL":                   {false, safe + ", but writes wait once a disk is full", makeRoom},
	"OSD_BACKFILLFULL":               {true, "Lost copies cannot be made anew there, and writes wait once a disk is full", makeRoom},
	"OSD_FULL":                       {false, "No stored data is at risk, but writes wait and new volumes are refused", makeRoom},
	"POOL_NEARFULL":                  {false, safe + ", but writes wait once a disk is full", makeRoom},
	"POOL_BACKFILLFULL":              {true, "Lost copies cannot be made anew", makeRoom},
	"POOL_NEAR_FULL":                 {false, safe + ", but writes wait once the quota is reached", "Raise spec.quota, or delete claims and run `keelson volume purge`"},
	"POOL_FULL":                      {false, "No stored data is at risk, but writes wait and new volumes are refused", "Raise spec.quota if that has been reached. " + makeRoom},
	"OSD_FLAGS":                      {false, safe + ", but lost copies are not made anew there", "A flag from a drain goes when the node is uncordoned, or after 30 minutes"},
	"OSDMAP_FLAGS":                   {false, safe + ", but the flag may hold up repairs", "Keelson has not set it; `keelson ceph CLUSTER -- osd unset FLAG` removes it"},
	"OSD_TOO_MANY_REPAIRS":           {true, "The disk is failing; other copies have made up for it so far", "Run `keelson disk replace`"},
	"BLUESTORE_SPURIOUS_READ_ERRORS": {false, safe + " yet", "Check the disk and the node's memory"},
	"BLUESTORE_SLOW_OP_ALERT":        {false, safe + ", but the disk has been slow", "Check it; the warning lasts for a day"},
	"DEVICE_HEALTH":                  {true, "The disk is expected to fail", "Run `keelson disk replace`"},
	"OSD_SLOW_PING_TIME_BACK":        {false, safe + ", but I/O is slow", "Check the network between these nodes; the warning outlasts a fault by up to 15 minutes"},
	"OSD_SLOW_PING_TIME_FRONT":       {false, safe + ", but I/O is slow", "Check the network between these nodes; the warning outlasts a fault by up to 15 minutes"},
	"SLOW_OPS":                       {false, safe + ", but some I/O waits", "Check these disks and the network to them"},
	"PG_AVAILABILITY":                {true, "Some data cannot be reached, and I/O to it waits", "This passes within seconds of a change; otherwise bring back the OSDs that are down, and wipe none"},
	"PG_DEGRADED":                    {true, "Some data has fewer copies than it should", "Ceph makes them anew where it has room. " + forOSDs},
	"PG_BACKFILL_FULL":               {true, "Copies cannot be moved for lack of space", makeRoom},
	"PG_RECOVERY_FULL":               {true, "Lost copies cannot be made anew for lack of space", makeRoom},
	"PG_DAMAGED":                     {true, "Copies of some data differ or are missing", "Bring back the OSDs that are down, and wipe no disk"},
	"OSD_SCRUB_ERRORS":               {true, "A check has found a bad copy", "It is repaired if Ceph can tell a good one"},
	"OBJECT_UNFOUND":                 {true, "The newest copy of some data is on an OSD that is down, or is being repaired", "Bring back any OSD that is down, and wipe no disk"},
	"PG_NOT_SCRUBBED":                {false, "No data is known to be at risk, but some has gone unchecked", "This passes when the cluster is less busy"},
	"PG_NOT_DEEP_SCRUBBED":           {false, "No data is known to be at risk, but some has gone unchecked", "This passes when the cluster is less busy"},
	"TOO_MANY_PGS":                   {false, safe, "Add disks, or delete pools"},
	"FS_DEGRADED":                    {false, safe + ", but file I/O waits until a metadata server has taken over", "`kubectl get filesystems` says more"},
	"FS_WITH_FAILED_MDS":             {false, safe + ", but file I/O waits for a metadata server", "`kubectl get filesystems` says why there is none"},
	"MDS_ALL_DOWN":                   {false, safe + ", but file I/O waits for a metadata server", "`kubectl get filesystems` says why there is none"},
	"MDS_INSUFFICIENT_STANDBY":       {false, safe + ", but no metadata server is ready to take over", "`kubectl get filesystems` says why"},
	"MDS_DAMAGE":                     {true, "A filesystem's metadata is damaged", "Stop its pods, and follow Ceph's guide to repairing CephFS"},
	"MDS_SLOW_METADATA_IO":           {false, safe + ", but file I/O is slow", "Look for an OSD that is down or slow"},
	"MDS_SLOW_REQUEST":               {false, safe + ", but file I/O is slow", "Look for an OSD that is down, or a node that has a file volume and has stopped answering"},
}
