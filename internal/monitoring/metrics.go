package monitoring

import (
	"context"
	"errors"
	"path"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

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

	volumeLabels     = []string{clusterLabel, "claim", "volume"}
	volumeSize       = gauge("volume_size_bytes", "Size of a claim's volume.", volumeLabels...)
	volumeUsed       = gauge("volume_used_bytes", "Space that a claim's volume takes, before replication.", volumeLabels...)
	volumeOperations = gauge("volume_operations_per_second", "A claim's present reads or writes.", append(volumeLabels, "direction")...)
	volumeThroughput = gauge("volume_bytes_per_second", "A claim's present read or write throughput.", append(volumeLabels, "direction")...)

	claimBackedUp  = gauge("volume_last_backup_timestamp_seconds", "When a claim's newest good Backup was taken, or 0 if it has none.", volumeLabels...)
	backupLastGood = gauge("backup_last_good_timestamp_seconds", "When a BackupPolicy's newest good Backup was taken, or 0 if it has none.", "policy")
	backupDue      = gauge("backup_due_timestamp_seconds", "The first time in a BackupPolicy's schedule after its newest good Backup.", "policy")
	backupVerified = gauge("backup_last_verified_timestamp_seconds", "When a verification of one of a BackupPolicy's Backups last passed.", "policy")
	backupLeftOut  = gauge("backup_left_out_items", "Claims and Buckets with data that a BackupPolicy's newest good Backup had to leave out.", "policy")

	mirrorLastSync = gauge("mirror_last_sync_timestamp_seconds", "The time up to which a Mirror's secondary has every write.", "mirror", "peer")
	storeLastSync  = gauge("store_last_sync_timestamp_seconds", "The time up to which a replicated ObjectStore has the other site's writes.", clusterLabel, "name")

	deviceLabels = []string{clusterLabel, "node", "path", "id"}
	deviceSize   = gauge("device_size_bytes", "Size of a disk or directory that a cluster uses.", deviceLabels...)
	deviceUp     = gauge("device_up", "Whether a device is there and its daemon serves.", deviceLabels...)
	deviceUsed   = gauge("device_used_ratio", "How full a device is, from 0 to 1.", deviceLabels...)
	disks        = gauge("disks", "Disks of a node, by state.", "node", "state")
)

var volumeCalls = prometheus.NewHistogramVec(prometheus.HistogramOpts{
	Name:    "keelson_csi_call_duration_seconds",
	Help:    "How long the operator took over calls of the CSI controller service, by their gRPC result.",
	Buckets: []float64{.01, .05, .1, .25, .5, 1, 2.5, 5, 15, 60},
}, []string{"method", "code"})

// TimeVolumeCall is a grpc.UnaryServerInterceptor.
func TimeVolumeCall(ctx context.Context, request any, call *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	start := time.Now()
	response, err := handle(ctx, request)
	volumeCalls.WithLabelValues(path.Base(call.FullMethod), status.Code(err).String()).Observe(time.Since(start).Seconds())
	return response, err
}

var queuedPasses = prometheus.NewDesc("keelson_queued_passes", "Reconciles that are due and wait for a worker.", []string{"controller"}, nil)

// queued reports controller-runtime's workqueue_depth, summed over its priorities, under the name that users' alerts have.
type queued struct{ depth *prometheus.Registry }

// newQueued gets hold of the gauge, which is not exported, by offering the registry its twin.
func newQueued() (queued, error) {
	err := metrics.Registry.Register(prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Subsystem: metrics.WorkQueueSubsystem, Name: metrics.DepthKey, Help: "Current depth of workqueue by workqueue and priority",
	}, []string{"name", "controller", "priority"}))
	twin, ok := errors.AsType[prometheus.AlreadyRegisteredError](err)
	if !ok {
		return queued{}, errors.Join(errors.New("controller-runtime's gauge workqueue_depth has changed"), err)
	}
	q := queued{prometheus.NewRegistry()}
	return q, q.depth.Register(twin.ExistingCollector)
}

func (queued) Describe(out chan<- *prometheus.Desc) { out <- queuedPasses }

func (q queued) Collect(out chan<- prometheus.Metric) {
	families, err := q.depth.Gather()
	if err != nil {
		out <- prometheus.NewInvalidMetric(queuedPasses, err)
	}
	sums := map[string]float64{}
	for _, family := range families {
		for _, series := range family.Metric {
			// Labels are sorted by name, so controller comes first.
			sums[series.Label[0].GetValue()] += series.GetGauge().GetValue()
		}
	}
	for controller, sum := range sums {
		out <- prometheus.MustNewConstMetric(queuedPasses, prometheus.GaugeValue, sum, controller)
	}
}
