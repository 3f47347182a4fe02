package monitoring

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/csi/traffic"
	"keelson.dev/keelson/internal/heartbeat"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/version"
)

// collector turns the objects' status into metrics. It reads only the operator's cache, so a scrape costs
// neither Kubernetes nor a storage system anything, and works with every driver.
type collector struct {
	reader client.Reader
	// lastConfirmed returns when the operator last confirmed a cluster's status, or the zero time.
	lastConfirmed func(cluster string) time.Time
}

func (*collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range gauges {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	// A read waits while the cache fills.
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	var (
		clusters    v1alpha1.StorageClusterList
		nodes       v1alpha1.StorageNodeList
		pools       v1alpha1.PoolList
		filesystems v1alpha1.FilesystemList
		stores      v1alpha1.ObjectStoreList
		buckets     v1alpha1.BucketList
		keys        v1alpha1.ClientKeyList
		found       v1alpha1.DiskList
		volumes     corev1.PersistentVolumeList
		agents      v1alpha1.NodeAgentList
		targets     v1alpha1.BackupTargetList
		policies    v1alpha1.BackupPolicyList
		peers       v1alpha1.PeerList
		mirrors     v1alpha1.MirrorList
		err         error
	)
	for _, list := range []client.ObjectList{
		&clusters, &nodes, &pools, &filesystems, &stores, &buckets, &keys, &found, &volumes, &agents, &targets, &policies, &peers, &mirrors,
	} {
		err = errors.Join(err, c.reader.List(ctx, list, client.UnsafeDisableDeepCopy))
	}
	if err != nil {
		// This fails the scrape. Leaving series out would end their alerts.
		out <- prometheus.NewInvalidMetric(buildInfo, err)
		return
	}
	s := scrape{out: out, current: map[string]bool{}}
	s.set(buildInfo, 1, version.Version)
	for i := range clusters.Items {
		cluster := &clusters.Items[i]
		s.cluster(cluster, heartbeat.Judge(cluster, c.lastConfirmed(cluster.Name), time.Now()))
	}
	for i := range nodes.Items {
		s.node(&nodes.Items[i])
	}
	for _, pool := range pools.Items {
		s.data(pool.Status.DataStatus, pool.Spec.Cluster, "Pool", pool.Name)
	}
	for _, fs := range filesystems.Items {
		s.data(fs.Status.DataStatus, fs.Spec.Cluster, "Filesystem", fs.Name)
	}
	clusterOf := map[string]string{}
	for _, store := range stores.Items {
		clusterOf[store.Name] = store.Spec.Cluster
		s.data(store.Status.DataStatus, store.Spec.Cluster, "ObjectStore", store.Name)
		if replication := store.Status.Replication; replication != nil {
			// A store that has never caught up lags since it was made.
			s.set(storeLastSync, float64(cmp.Or(replication.LastSync, &store.CreationTimestamp).Unix()), store.Spec.Cluster, store.Name)
		}
	}
	for i, bucket := range buckets.Items {
		s.bucket(&buckets.Items[i], clusterOf[bucket.Spec.Store])
	}
	for _, key := range keys.Items {
		s.conditions(key.Status.Status, key.Spec.Cluster, "ClientKey", key.Name)
	}
	s.disks(found.Items)
	io, backedUp := traffic.Sum(agents.Items, time.Now()), policies.LastBackups()
	for i := range volumes.Items {
		s.volume(&volumes.Items[i], io, backedUp)
	}
	// These belong to no cluster.
	s.current[""] = true
	for _, target := range targets.Items {
		s.conditions(target.Status.Status, "", "BackupTarget", target.Name)
	}
	for i := range policies.Items {
		s.policy(&policies.Items[i])
	}
	for _, peer := range peers.Items {
		s.conditions(peer.Status.Status, "", "Peer", peer.Name)
	}
	for _, m := range mirrors.Items {
		name := m.Namespace + "/" + m.Name
		if s.conditions(m.Status.Status, "", "Mirror", name); m.Status.LastSync != nil {
			s.set(mirrorLastSync, float64(m.Status.LastSync.Unix()), name, m.Spec.Peer)
		}
	}
}

func (s scrape) policy(p *v1alpha1.BackupPolicy) {
	name, lastGood := p.Namespace+"/"+p.Name, 0.0
	s.conditions(p.Status.Status, "", "BackupPolicy", name)
	if good := p.Status.LastGood; good != nil {
		lastGood = float64(good.TakenAt.Unix())
		s.set(backupLeftOut, float64(good.LeftOut), name)
	}
	s.set(backupLastGood, lastGood, name)
	if due := p.Status.Due; due != nil {
		s.set(backupDue, float64(due.Unix()), name)
	}
	if verified := p.Status.LastVerified; verified != nil {
		s.set(backupVerified, float64(verified.Time.Unix()), name)
	}
}

// scrape leaves out the good news of a cluster that nobody measures. Its bad news stays, so that no alert ends.
type scrape struct {
	out chan<- prometheus.Metric
	// current holds the clusters whose status the operator has just confirmed.
	current map[string]bool
}

// set cannot panic on a label: text from the API server is valid UTF-8.
func (s scrape) set(desc *prometheus.Desc, value float64, labels ...string) {
	s.out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func (s scrape) conditions(status v1alpha1.Status, cluster, kind, name string) {
	for _, c := range status.Conditions {
		if s.current[cluster] || !isGoodNews(c) {
			s.set(condition, truth(c.Status == metav1.ConditionTrue), cluster, kind, name, c.Type, c.Reason)
		}
	}
}

func isGoodNews(c metav1.Condition) bool {
	switch c.Type {
	case v1alpha1.ConditionReady, v1alpha1.ConditionRedundant, v1alpha1.ConditionMeasured:
		return c.Status == metav1.ConditionTrue
	case v1alpha1.ConditionDegraded:
		return c.Status != metav1.ConditionTrue
	}
	return false
}

func (s scrape) cluster(c *v1alpha1.StorageCluster, age heartbeat.Age) {
	s.current[c.Name] = age.Attended
	s.set(measured, truth(age.Current), c.Name)
	if !age.MeasuredAt.IsZero() {
		s.set(measuredAt, float64(age.MeasuredAt.Unix()), c.Name)
	}
	s.set(clusterInfo, 1, c.Name, c.Spec.Driver, c.Status.Version, c.Status.ID)
	s.conditions(c.Status.Status, c.Name, "StorageCluster", c.Name)
	if capacity := c.Status.Capacity; capacity != nil {
		s.set(clusterSize, capacity.Total.AsApproximateFloat64(), c.Name)
		s.set(clusterUsed, capacity.Used.AsApproximateFloat64(), c.Name)
		s.set(clusterAvailable, capacity.Available.AsApproximateFloat64(), c.Name)
	}
	for _, count := range c.Status.Daemons {
		s.set(daemons, float64(count.Total), c.Name, count.Type)
		if age.Attended || count.Up < count.Total {
			s.set(daemonsUp, float64(count.Up), c.Name, count.Type)
		}
	}
	for _, p := range c.Status.Problems {
		s.set(problem, 1, c.Name, p.Code, strconv.FormatBool(p.DataAtRisk))
	}
}

func (s scrape) node(n *v1alpha1.StorageNode) {
	s.conditions(n.Status.Status, n.Spec.Cluster, "StorageNode", n.Name)
	for _, device := range n.Status.Devices {
		labels := []string{n.Spec.Cluster, n.Spec.Node, device.Path, device.ID}
		s.set(deviceSize, device.Size.AsApproximateFloat64(), labels...)
		switch {
		case device.Missing:
			s.set(deviceUp, 0, labels...)
		case device.Use != nil:
			if s.current[n.Spec.Cluster] || !device.Use.Up {
				s.set(deviceUp, truth(device.Use.Up), labels...)
			}
			s.set(deviceUsed, float64(device.Use.Percent)/100, labels...)
		}
	}
}

func (s scrape) data(status v1alpha1.DataStatus, cluster, kind, name string) {
	s.conditions(status.Status, cluster, kind, name)
	if status.Protection != "" && (s.current[cluster] || status.MissingCopies > 0) {
		s.set(missingCopies, float64(status.MissingCopies), cluster, kind, name)
	}
	if capacity := status.Capacity; capacity != nil {
		s.set(dataUsed, capacity.Used.AsApproximateFloat64(), cluster, kind, name)
		s.set(dataAvailable, capacity.Available.AsApproximateFloat64(), cluster, kind, name)
	}
}

// bucket puts the namespace in the name, since Prometheus gives the label "namespace" to the target's own.
func (s scrape) bucket(b *v1alpha1.Bucket, cluster string) {
	name := b.Namespace + "/" + b.Name
	s.conditions(b.Status.Status, cluster, "Bucket", name)
	if usage := b.Status.Usage; usage != nil {
		s.set(bucketUsed, usage.Size.AsApproximateFloat64(), cluster, b.Spec.Store, name)
		s.set(bucketObjects, float64(usage.Objects), cluster, b.Spec.Store, name)
	}
}

// volume names the claim as bucket names a Bucket.
func (s scrape) volume(pv *corev1.PersistentVolume, io traffic.Totals, backedUp map[v1alpha1.ClaimName]metav1.Time) {
	h, ref := owned.HandleOf(pv), pv.Spec.ClaimRef
	if h.Name == "" || ref == nil || pv.Status.Phase != corev1.VolumeBound || mover.IsJobs(pv) {
		return
	}
	labels := []string{h.Cluster, ref.Namespace + "/" + ref.Name, pv.Name}
	s.set(volumeSize, pv.Spec.Capacity.Storage().AsApproximateFloat64(), labels...)
	s.set(claimBackedUp, float64(max(backedUp[v1alpha1.ClaimName{Namespace: ref.Namespace, Name: ref.Name}].Unix(), 0)), labels...)
	if used, err := strconv.ParseFloat(pv.Annotations[v1alpha1.AnnotationUsedBytes], 64); err == nil {
		s.set(volumeUsed, used, labels...)
	}
	if rates := io.Of(pv.Spec.CSI.VolumeHandle); rates != nil {
		s.set(volumeOperations, float64(rates.ReadsPerSecond), append(labels, "read")...)
		s.set(volumeOperations, float64(rates.WritesPerSecond), append(labels, "write")...)
		s.set(volumeThroughput, float64(rates.ReadBytesPerSecond), append(labels, "read")...)
		s.set(volumeThroughput, float64(rates.WriteBytesPerSecond), append(labels, "write")...)
	}
}

func (s scrape) disks(all []v1alpha1.Disk) {
	type group struct {
		node  string
		state v1alpha1.DiskState
	}
	counts := map[group]float64{}
	for i := range all {
		if status := &all[i].Status; status.State != "" {
			counts[group{status.Node, status.State}]++
		}
	}
	for g, count := range counts {
		s.set(disks, count, g.node, string(g.state))
	}
}
