// Package advice says where Keelson has what the converter does not carry over, and which losses need a decision.
package advice

import (
	"strings"

	"keelson.dev/keelson/internal/cli/convert/input"
)

type entry struct {
	weight input.Weight
	text   string
}

func decide(text string) entry { return entry{input.Decision, text} }
func detail(text string) entry { return entry{input.Detail, text} }

func (e entry) sayOf(v input.Value, prefix string) {
	if e.weight == input.Decision {
		v.Lose("%s: %s", prefix, e.text)
	} else {
		v.Drop("%s: %s", prefix, e.text)
	}
}

var (
	nfs    = decide("to export a filesystem over NFS, set spec.nfs on its Filesystem, with the networks that may mount it")
	users  = decide("each Bucket has keys of its own, and a BucketAccess gives another application a key to it")
	mirror = decide("Keelson does not mirror to another cluster")
	sites  = decide("Keelson does not replicate between sites")
	events = decide("Keelson does not set up bucket notifications")
	built  = detail("Keelson serves metrics, and keeps its own ServiceMonitors and alerts")
	tuning = decide("put Ceph's options in the StorageCluster's ceph.config")
)

var kinds = map[string]entry{
	"CephNFS": nfs, "NFS": nfs, "NFSServer": nfs,
	"CephObjectStoreUser": users, "CephObjectStoreAccount": users,
	"CephRBDMirror": mirror, "CephFilesystemMirror": mirror,
	"CephObjectRealm": sites, "CephObjectZoneGroup": sites, "CephObjectZone": sites,
	"CephBucketTopic": events, "CephBucketNotification": events,
	"CephFilesystemSubVolumeGroup": detail("a Filesystem needs none"),
	"CephBlockPoolRadosNamespace":  decide("give each tenant a Pool or, if it is another Kubernetes, a ClientKey with guest: true"),
	"CephCOSIDriver":               decide("applications ask for a Bucket and a BucketAccess instead"),
	"ObjectBucket":                 detail("its ObjectBucketClaim becomes the Bucket"),
	"Filesystem":                   decide("write a Filesystem with the layout of its data pool"),
	"ObjectStore":                  decide("write an ObjectStore with the layout of its data pool"),
	"S3":                           decide("write an ObjectStore"),
	"SWIFT":                        decide("write an ObjectStore with swift: true"),
}

// Kind accounts for an object of a kind that is not converted.
func Kind(object input.Value, group, kind string) {
	e, known := kinds[kind]
	switch rooks := strings.HasSuffix(group, "rook.io") || group == "objectbucket.io"; {
	case rooks && known:
	case rooks:
		e = decide("the command does not read this kind")
	case kind == "ApplicationSet":
		e = decide("if it installs Rook's cluster chart, give an Application that it generates")
	case kind == "ServiceMonitor" || kind == "PrometheusRule":
		e = built
	default:
		e = detail("it does not describe storage that the command reads")
	}
	e.sayOf(object, "not converted")
}

// fields are keyed by the last one or two keys of a path.
var fields = map[string]entry{
	"monitoring": built, "enableRBDStats": detail("Keelson's metrics count each volume's I/O"),
	"toolbox":                detail("`keelson ceph` runs Ceph's commands"),
	"ingress.dashboard":      decide("point your Ingress at the Service CLUSTER-dashboard in keelson-system, which serves HTTPS"),
	"route.dashboard":        decide("point your route at the Service CLUSTER-dashboard in keelson-system, which serves HTTPS"),
	"dashboard.ssl":          detail("the dashboard always serves HTTPS"),
	"cleanupPolicy":          detail("to erase a deleted cluster's disks, set deletionPolicy: Delete"),
	"disruptionManagement":   detail("Keelson guards against drains by itself"),
	"skipUpgradeChecks":      detail("upgrade.allowDowntime lets an upgrade go on although a pool will be unavailable"),
	"security.cephx":         detail("Keelson chooses the keys' type by itself"),
	"mgr.modules":            detail("enable a module with `keelson ceph CLUSTER -- mgr module enable NAME`"),
	"mon.zones":              detail("Keelson spreads the monitors over the nodes' zones and racks"),
	"mon.failureDomainLabel": detail("Keelson spreads the monitors over the nodes' zones and racks"),

	"continueUpgradeAfterChecksEvenIfNotHealthy": detail("upgrade.allowDowntime lets an upgrade go on although a pool will be unavailable"),
	"removeOSDsIfOutAndSafeToRemove":             detail("to take a device out, list it in the StorageCluster's retire"),

	"mon.volumeClaimTemplate": decide("a monitor keeps its store on its node, under dataDir"),
	"network.dualStack":       decide("daemons use one IP version, which network.family gives"),
	"podAntiAffinity":         detail("Keelson keeps daemons of one type apart by itself"),

	"topologySpreadConstraints": detail("Keelson keeps daemons of one type apart by itself"),

	"quotas.maxObjects":  decide("a pool's quota limits only its size"),
	"volumeBindingMode":  decide("claims bind at once; for another mode, make a StorageClass of your own that names the Pool or Filesystem"),
	"allowedTopologies":  decide("the class does not limit the nodes that may use its volumes"),
	"kernelMountOptions": detail("Keelson chooses the connection mode; give any other option in storageClass.mountOptions"),
	"fuseMountOptions":   detail("give such options in storageClass.mountOptions"),
	"parameters.mounter": detail("each node uses the kernel's client if it can, and otherwise one in userspace"),

	"gateway.rgwConfig":       tuning,
	"gateway.rgwCommandFlags": tuning,
	"gateway.service":         decide("the store's spec.service gives the Service's type and node ports, and no labels or annotations"),
	"gateway.hostNetwork":     decide("to reach the store from outside Kubernetes, set its spec.service.type"),
	"gateway.caBundleRef":     decide("the gateways trust only the authorities in their image"),
	"auth.keystone":           decide("clients log in with a Bucket's keys"),
	"allowUsersInNamespaces":  detail("the store's allowedNamespaces selects the namespaces whose Buckets may use it"),

	"additionalConfig.bucketLifecycle": decide("write the rules as the Bucket's spec.expiry, or let the application set them"),
	"additionalConfig.bucketPolicy":    decide("the Bucket's publicRead and sharedWith give others access"),
	"additionalConfig.bucketOwner":     users,
}

// Field accounts for a field that nothing has read, if there is something to say of it.
func Field(v input.Value) {
	keys := strings.Split(v.Path(), ".")
	for _, last := range []int{2, 1} {
		if e, ok := fields[strings.Join(keys[max(0, len(keys)-last):], ".")]; ok {
			e.sayOf(v, "left out")
			return
		}
	}
}
