package report

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/heartbeat"
	"keelson.dev/keelson/kit"
)

// Verdict sums up a cluster in one word.
type Verdict string

// The verdicts.
const (
	// Healthy means that the cluster has just been measured, and that nothing in it is known to be down or at fault.
	Healthy        Verdict = "Healthy"
	NeedsAttention Verdict = "NeedsAttention"
	NotReady       Verdict = "NotReady"
	// Unknown means that the cluster was ready when it was last measured, which is too long ago.
	Unknown Verdict = "Unknown"
)

func (c *Cluster) verdict() Verdict {
	fault := slices.ContainsFunc(c.Items, func(f Finding) bool {
		// A transient problem needs nobody, but the cluster is not healthy while it lasts.
		return f.Severity == Problem || f.Severity == Warning || f.Condition == v1alpha1.ConditionDegraded
	})
	daemonDown := slices.ContainsFunc(c.Daemons, isShort)
	nodeDown := slices.ContainsFunc(c.Nodes, func(n Node) bool {
		return !n.Ready || n.MissingDevices > 0 || slices.ContainsFunc(n.Daemons, isShort)
	})
	holderDown := slices.ContainsFunc(slices.Concat(c.Pools, c.Filesystems, c.Stores), func(p Pool) bool {
		return !p.Ready || (p.Servers != nil && isShort(*p.Servers))
	})
	switch {
	case !c.Ready:
		return NotReady
	case c.Stale:
		return Unknown
	case fault || daemonDown || nodeDown || holderDown:
		return NeedsAttention
	}
	return Healthy
}

func isShort(count v1alpha1.DaemonCount) bool { return count.Up < count.Total }

// unattended is the finding for an operator that seems to run, but has stopped confirming a cluster's status.
func (o *objects) unattended(cluster *v1alpha1.StorageCluster, age heartbeat.Age) []Finding {
	// Without the Lease, the time of a status that says that it cannot be measured tells nothing of the operator.
	cannotTell := o.confirmed[cluster.Name].IsZero() && !kit.IsTrue(cluster, v1alpha1.ConditionMeasured)
	if age.Attended || o.operatorAdvice != "" || cannotTell {
		return nil
	}
	return []Finding{{
		Severity: Problem, Kind: "StorageCluster", Name: cluster.Name, Reason: "NotMeasured",
		Message: "The operator has stopped measuring this cluster: it hangs, its node is down, or it cannot reach Kubernetes. See: kubectl -n " +
			v1alpha1.Namespace + " get pods -o wide",
	}}
}

// Unattended names the clusters whose Lease has run out.
func Unattended(ctx context.Context, api client.Reader, clusters []v1alpha1.StorageCluster) (names []string, _ error) {
	ctx, clock := withClock(ctx)
	for i := range clusters {
		confirmed, err := heartbeat.Read(ctx, api, clusters[i].Name)
		if err != nil {
			return nil, err
		}
		if !confirmed.IsZero() && !heartbeat.Judge(&clusters[i], confirmed, clock.now()).Attended {
			names = append(names, clusters[i].Name)
		}
	}
	return names, nil
}

func (c *Cluster) setAge(measuredAt, now time.Time) {
	if !measuredAt.IsZero() {
		c.MeasuredAt, c.AgeSeconds = new(measuredAt.Truncate(time.Second).UTC()), new(max(int64(now.Sub(measuredAt).Seconds()), 0))
	}
}

// markStale withdraws what only a fresh measurement can tell. What is known to be wrong stays.
func (c *Cluster) markStale() {
	c.Stale, c.Activity = true, nil
	for _, pools := range [][]Pool{c.Pools, c.Filesystems, c.Stores} {
		for i := range pools {
			pools[i].markStale()
		}
	}
}

// markUnattended also withdraws what the operator would know without the storage system's figures.
func (c *Cluster) markUnattended() {
	c.markStale()
	if c.Daemons = nil; c.Health != "" {
		c.Health = v1alpha1.HealthUnknown
	}
	for i := range c.Nodes {
		c.Nodes[i].Stale, c.Nodes[i].Daemons = true, nil
	}
}

func (p *Pool) markStale() {
	if p.Stale, p.AfterNodeLoss = true, nil; p.MissingCopies == 0 {
		p.Protection = ""
	}
}

// Outdate is for a report that could not be renewed. It makes it older, and withdraws its good news.
func (r *Report) Outdate(by time.Duration) {
	for i := range r.Clusters {
		c := &r.Clusters[i]
		if c.AgeSeconds != nil {
			c.AgeSeconds = new(*c.AgeSeconds + int64(by.Round(time.Second).Seconds()))
		}
		c.markUnattended()
		c.Verdict = c.verdict()
	}
}

// WithoutAges returns a copy that differs from an earlier report's only if something other than the time has changed.
func (r *Report) WithoutAges() Report {
	ageless := *r
	ageless.Clusters = slices.Clone(r.Clusters)
	for i := range ageless.Clusters {
		ageless.Clusters[i].MeasuredAt, ageless.Clusters[i].AgeSeconds = nil, nil
	}
	if r.Backups != nil {
		ageless.Backups = new(*r.Backups)
		ageless.Backups.Now = time.Time{}
	}
	if r.Sites != nil {
		ageless.Sites = new(*r.Sites)
		ageless.Sites.Now = time.Time{}
	}
	return ageless
}
