package monitoring

import "github.com/prometheus/client_golang/prometheus"

// gauges lists what gauge has described.
var gauges []*prometheus.Desc

func gauge(name, help string, labels ...string) *prometheus.Desc {
	desc := prometheus.NewDesc("keelson_"+name, help, labels, nil)
	gauges = append(gauges, desc)
	return desc
}

var (
	buildInfo = gauge("build_info", "Always 1, on the operator that leads.", "version")
	condition = gauge("condition", "Whether a condition of an object is true.", clusterLabel, "kind", "name", "type", "reason")

	clusterInfo      = gauge("cluster_info", "Always 1.", clusterLabel, "driver", "version", "id")
	measured         = gauge("cluster_measured", "Whether the cluster's health and figures were measured within the last 30 seconds.", clusterLabel)
	measuredAt       = gauge("cluster_measured_timestamp_seconds", "When the cluster's health and figures were last measured.", clusterLabel)
	clusterSize      = gauge("cluster_size_bytes", "Raw space, before replication.", clusterLabel)
	clusterUsed      = gauge("cluster_used_bytes", "Raw space in use.", clusterLabel)
	clusterAvailable = gauge("cluster_available_bytes", "Raw space left.", clusterLabel)
	daemons          = gauge("cluster_daemons", "Daemons that the cluster should have.", clusterLabel, "daemon")
	daemonsUp        = gauge("cluster_daemons_up", "Daemons that serve.", clusterLabel, "daemon")
	problem          = gauge("cluster_problem", "1 for each thing that the storage system warns of.", clusterLabel, "code", "data_at_risk")

	dataUsed      = gauge("data_used_bytes", "What a Pool, Filesystem or ObjectStore holds, before replication.", clusterLabel, "kind", "name")
	dataAvailable = gauge("data_available_bytes", "What a Pool, Filesystem or ObjectStore can still take.", clusterLabel, "kind", "name")
	missingCopies = gauge("data_missing_copies", "The most copies or chunks that any data of a Pool, Filesystem or ObjectStore may lack.", clusterLabel, "kind", "name")
	bucketUsed    = gauge("bucket_used_bytes", "What a Bucket holds.", clusterLabel, "store", "name")
	bucketObjects = gauge("bucket_objects", "Objects in a Bucket.", clusterLabel, "store", "name")

	deviceLabels = []string{clusterLabel, "node", "path", "id"}
	deviceSize   = gauge("device_size_bytes", "Size of a disk or directory that a cluster uses.", deviceLabels...)
	deviceUp     = gauge("device_up", "Whether a device is there and its daemon serves.", deviceLabels...)
	deviceUsed   = gauge("device_used_ratio", "How full a device is, from 0 to 1.", deviceLabels...)
	disks        = gauge("disks", "Disks of a node, by state.", "node", "state")
)
