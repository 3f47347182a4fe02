package rook

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

func (p *Proposal) obstacle(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(p.Obstacles, text) {
		p.Obstacles = append(p.Obstacles, text)
	}
}

// takenKinds are the kinds of Rook's that a takeover can end. What the last five stand for goes on working as it is.
var takenKinds = []string{
	"CephCluster", "CephBlockPool", "CephFilesystem", "CephObjectStore",
	"CephFilesystemSubVolumeGroup", "CephClient", "CephObjectStoreUser", "ObjectBucketClaim", "ObjectBucket",
}

func (p *Proposal) checkResources(s *survey) {
	for i := range s.resources {
		r := &s.resources[i]
		title := r.GetKind() + " " + strings.TrimPrefix(r.GetNamespace()+"/"+r.GetName(), "/")
		switch {
		case r.GetKind() == "CephCluster" && r.GetNamespace() != s.namespace:
			p.obstacle("%s needs Rook's operator, which the takeover stops. Only a Kubernetes with one CephCluster can be taken over", title)
		case !slices.Contains(takenKinds, r.GetKind()):
			p.obstacle("%s is of a kind that Keelson cannot take over", title)
		case r.GetDeletionTimestamp() != nil:
			p.obstacle("%s is being deleted", title)
		case flag(r, "spec", "mirroring", "enabled"):
			p.obstacle("%s is mirrored, which Keelson cannot take over", title)
		case r.GetKind() == "CephCluster" && text(r, "spec", "network", "provider") == "multus":
			p.obstacle("%s uses Multus networks, which Keelson does not set up", title)
		case r.GetKind() == "CephCluster" && flag(r, "spec", "network", "multiClusterService", "enabled"):
			p.obstacle("%s exports its Services to other clusters, which Keelson does not do", title)
		}
		p.checkKeeper(s, r)
	}
	if len(s.operators) != 1 {
		p.obstacle("There are %d Deployments named rook-ceph-operator, and there must be one", len(s.operators))
	}
	for i := range s.operators {
		p.checkKeeper(s, &s.operators[i])
	}
}

// checkKeeper finds the tools that would start Rook's operator again, or bring its objects back.
func (p *Proposal) checkKeeper(s *survey, object metav1.Object) {
	if text := s.keepers.obstacleOf(object); text != "" {
		p.obstacle("%s", text)
	}
}

var release = regexp.MustCompile(`^ceph version (\d+)\.`)

const oldestRelease = 18

func (p *Proposal) checkCeph(c *cephSurvey, allowDowntime bool) {
	versions := slices.Sorted(maps.Keys(c.versions.Overall))
	if len(versions) != 1 {
		p.obstacle("The daemons run several versions of Ceph. Let Rook finish its upgrade: %s", strings.Join(versions, "; "))
	} else if match := release.FindStringSubmatch(versions[0]); match != nil {
		if number, _ := strconv.Atoi(match[1]); number < oldestRelease {
			p.obstacle("The cluster runs Ceph %d, and Keelson needs %d or later. Have Rook upgrade it first", number, oldestRelease)
		}
	}
	if err := checkSound(&c.status, len(c.monmap.Mons)); err != nil {
		p.obstacle("The cluster is not sound: %v", err)
	}
	for _, pool := range c.osdmap.Pools {
		domain, _ := c.crush.ShapeOf(pool.Rule)
		switch {
		case !c.crush.StartsAtRoot(pool.Rule):
			p.obstacle("The pool %s has a CRUSH root of its own, and Keelson puts new disks under %s", pool.Name, model.CrushRoot)
		case !slices.Contains([]string{"osd", "host", "rack", "zone"}, domain):
			p.obstacle("The pool %s has the failure domain %s, in which Keelson could not place a new node", pool.Name, domain)
		case pool.Size <= pool.MinSize && !allowDowntime:
			p.obstacle("The pool %s has no copy to spare, so its I/O would wait while each OSD is replaced. To accept that, give --allow-downtime", pool.Name)
		}
	}
	if len(c.monmap.Mons) < 3 && !allowDowntime {
		p.obstacle("There are fewer than three monitors, so nothing could be mounted while each is replaced. To accept that, give --allow-downtime")
	}
}

// checkSound returns nil if every daemon serves, and all data has all of its copies in their places.
func checkSound(status *model.Status, monitors int) error {
	switch {
	case len(status.Quorum) < monitors:
		return fmt.Errorf("%d of %d monitors are in the quorum", len(status.Quorum), monitors)
	case !status.Managers.Available:
		return errors.New("no manager is active")
	case status.OSDs.Up < status.OSDs.Total:
		return fmt.Errorf("%d of %d OSDs are up", status.OSDs.Up, status.OSDs.Total)
	case !status.AllClean():
		return errors.New("not every placement group is active and clean")
	}
	return nil
}

// checkClaims reports whether a CephCluster is free of the fields that convert to claims. From those, Keelson would make
// new, empty volumes instead of using Rook's.
func (p *Proposal) checkClaims(cluster *unstructured.Unstructured) (free bool) {
	list := func(owner any, key string) []any {
		fields, _ := owner.(map[string]any)
		items, _ := fields[key].([]any)
		return items
	}
	storage, _, _ := unstructured.NestedFieldNoCopy(cluster.Object, "spec", "storage")
	hasTemplates := func(owner any) bool { return len(list(owner, "volumeClaimTemplates")) > 0 }
	sets, templates := len(list(storage, "storageClassDeviceSets")) > 0, hasTemplates(storage) || slices.ContainsFunc(list(storage, "nodes"), hasTemplates)
	if sets {
		p.obstacle("The CephCluster has storageClassDeviceSets, and Keelson takes over no OSD on a PersistentVolumeClaim. " +
			"`keelson convert` gives the manifests for a new cluster on claims")
	}
	if templates {
		p.obstacle("The CephCluster has volumeClaimTemplates for its nodes, from which Rook makes no OSD. Remove them")
	}
	return !sets && !templates
}

// checkAgents makes sure that Keelson can start each daemon before Rook's is stopped.
func (p *Proposal) checkAgents(s *survey) {
	var lacking []string
	for _, d := range p.Daemons {
		isReady := func(a v1alpha1.NodeAgent) bool { return a.Name == d.Node && kit.IsTrue(&a, v1alpha1.ConditionReady) }
		if d.Node != "" && !slices.ContainsFunc(s.agents, isReady) && !slices.Contains(lacking, d.Node) {
			lacking = append(lacking, d.Node)
		}
	}
	if len(lacking) > 0 {
		p.obstacle("Keelson's agent is not ready on %s. Run `keelson install`, with tolerations for these nodes", kit.Names(lacking))
	}
}

// checkNames refuses to change an object of Keelson's that stands for something else.
func (p *Proposal) checkNames(s *survey) {
	for _, want := range p.objects() {
		for _, have := range s.objects {
			if have.GetName() == want.GetName() && fmt.Sprintf("%T", have) == fmt.Sprintf("%T", want) && standsFor(have) != standsFor(want) {
				p.obstacle("Keelson already has a %s %s, which is something else", want.GetObjectKind().GroupVersionKind().Kind, want.GetName())
			}
		}
	}
}

func standsFor(object metav1.Object) string {
	switch o := object.(type) {
	case *v1alpha1.StorageCluster:
		return o.Spec.ID
	case *v1alpha1.Pool:
		return o.Spec.Cluster + "/" + string(o.Spec.Existing)
	case *v1alpha1.Filesystem:
		return o.Spec.Cluster + "/" + string(o.Spec.Existing)
	case *v1alpha1.ObjectStore:
		return o.Spec.Cluster + "/" + string(o.Spec.Existing)
	}
	return ""
}
