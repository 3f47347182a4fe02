package daemon

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/model"
)

// startOnly is a release with one image, in which every daemon reads these settings when it starts.
type startOnly []string

func (startOnly) ImageFor(string) string              { return "image" }
func (s startOnly) StartOnly(string, string) []string { return s }

func TestWhatRestartsADaemon(t *testing.T) {
	for name, c := range map[string]struct {
		edit      func(*cluster.View)
		restarted string
	}{
		"other monitors":      {func(v *cluster.View) { v.Monitors = []string{"10.0.0.9:3300"} }, ""},
		"the public network":  {func(v *cluster.View) { v.Spec.Network.PublicCIDRs = []v1alpha1.CIDR{"10.0.0.0/8"} }, "mgr osd mds"},
		"the cluster network": {func(v *cluster.View) { v.Spec.Network.ClusterCIDRs = []v1alpha1.CIDR{"10.0.0.0/8"} }, "osd"},
		"a recovery":          {func(v *cluster.View) { v.Restarts++ }, "mon mgr osd mds rgw"},
		"a start-only option": {func(v *cluster.View) { v.Release = startOnly{"a=b"} }, "mon mgr osd mds rgw"},
	} {
		var restarted []string
		for _, daemonType := range []string{model.TypeMon, model.TypeMgr, model.TypeOSD, model.TypeMDS, model.TypeRGW} {
			v, plan := cluster.View{Cluster: &driver.Cluster{}, Release: startOnly{}}, launch.Settings{Type: daemonType}
			before := Describe(v, plan, nil)
			if c.edit(&v); Describe(v, plan, nil).Revision != before.Revision {
				restarted = append(restarted, daemonType)
			}
		}
		if got := strings.Join(restarted, " "); got != c.restarted {
			t.Errorf("%s restarts %q, want %q", name, got, c.restarted)
		}
	}
}

func TestAnOSDAimsBelowItsMemoryLimit(t *testing.T) {
	memory := func(amount string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(amount)}
	}
	for want, resources := range map[int64]corev1.ResourceRequirements{
		5 << 30:   {Requests: memory("5Gi")},
		4 << 30:   {Requests: memory("5Gi"), Limits: memory("5Gi")},
		896 << 20: {Requests: memory("100Mi")},
	} {
		if got := defaultsOf(model.TypeOSD, resources); !slices.Contains(got, fmt.Sprint("--default-osd-memory-target=", want)) {
			t.Errorf("got %v, want a target of %d", got, want)
		}
	}
}
