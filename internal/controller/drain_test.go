package controller

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
)

func TestADrainIsAskedForUntilItsDaemonsHaveStopped(t *testing.T) {
	unsafe := errors.New("unsafe")
	for name, c := range map[string]struct {
		turn         drainTurn
		anotherWaits bool
		answer       error
		want         budgetState
		refusal      error
	}{
		"it is still safe":                {turn: drainTurn{age: time.Hour, running: 3}, want: budgetOpen},
		"another node has just been lost": {turn: drainTurn{running: 3}, answer: unsafe, want: budgetHeld, refusal: unsafe},
		"it has been unsafe for a while":  {turn: drainTurn{running: 3, sinceConfirmed: time.Minute}, answer: unsafe, want: budgetClosed, refusal: unsafe},
		"it turns unsafe half-way":        {turn: drainTurn{running: 1, stopped: 2, sinceConfirmed: time.Hour}, answer: unsafe, want: budgetHeld, refusal: unsafe},
		"all have stopped":                {turn: drainTurn{age: time.Hour, stopped: 3, sinceConfirmed: time.Hour}, anotherWaits: true, answer: unsafe, want: budgetHeld},
		"another waits, early on":         {turn: drainTurn{age: time.Second, running: 3}, anotherWaits: true, want: budgetOpen},
		"another waits, half-way":         {turn: drainTurn{age: time.Hour, running: 1, stopped: 2}, anotherWaits: true, want: budgetOpen},
		"it begins to give way":           {turn: drainTurn{age: time.Hour, running: 3}, anotherWaits: true, want: budgetHeld, refusal: errOthersFirst},
		"it has given way":                {turn: drainTurn{age: time.Hour, running: 3, sinceConfirmed: time.Minute}, anotherWaits: true, want: budgetClosed, refusal: errOthersFirst},
	} {
		got, refusal := c.turn.next(func() bool { return c.anotherWaits }, func() error { return c.answer })
		if got != c.want || !errors.Is(refusal, c.refusal) {
			t.Errorf("%s: got %d (%v), want %d (%v)", name, got, refusal, c.want, c.refusal)
		}
	}
}

type oneDaemonType struct{ driver.Driver }

func (oneDaemonType) DaemonTypes() []string { return []string{"mon"} }

func TestMistakesInStorageLeaveNodesToHealOn(t *testing.T) {
	all := &v1alpha1.DiskSelector{All: true}
	badSelector := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "a", Operator: "Near"}}}
	for name, c := range map[string]struct {
		storage []v1alpha1.Storage
		invalid bool
		want    string
	}{
		"a bad pathRegex":       {[]v1alpha1.Storage{{Disks: &v1alpha1.DiskSelector{PathRegex: "("}}}, true, "[member other]"},
		"a bad second entry":    {[]v1alpha1.Storage{{Nodes: []v1alpha1.NodeName{"other"}, Disks: all}, {Disks: &v1alpha1.DiskSelector{}}}, true, "[member other]"},
		"a bad nodeSelector":    {[]v1alpha1.Storage{{NodeSelector: badSelector}, {Disks: all}}, true, "[member]"},
		"a misspelt label":      {[]v1alpha1.Storage{{NodeSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"storrage": "yes"}}}}, false, "[member]"},
		"a member that is left": {[]v1alpha1.Storage{{Nodes: []v1alpha1.NodeName{"other"}}}, false, "[other]"},
	} {
		p := &clusterPass{
			cluster: &v1alpha1.StorageCluster{Spec: v1alpha1.StorageClusterSpec{Storage: c.storage}}, driver: oneDaemonType{},
			members: []v1alpha1.StorageNode{{Spec: v1alpha1.StorageNodeSpec{Node: "member"}}},
		}
		var entries []storageEntry
		entries, p.storageInvalid = compileStorage(&p.cluster.Spec)
		for _, name := range []string{"member", "other"} {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
			p.sites = append(p.sites, site{node: node, entry: entryFor(entries, node)})
		}
		p.nodes = p.describeNodes("")
		var usable []string
		for _, node := range p.nodesToPlanWith() {
			if _, fits := node.Fit["mon"]; fits {
				usable = append(usable, node.Name)
			}
		}
		if fmt.Sprint(usable) != c.want || (p.storageInvalid != nil) != c.invalid {
			t.Errorf("%s: a monitor may go to %v, want %s; the error is %v", name, usable, c.want, p.storageInvalid)
		}
		for _, entry := range entries {
			if c.invalid && entry.disks.Matches(&v1alpha1.DiskStatus{Type: v1alpha1.DiskLocal}) {
				t.Errorf("%s: a disk is taken", name)
			}
		}
	}
}

func TestANoScheduleTaintBarsOnlyNewDaemons(t *testing.T) {
	for effect, want := range map[corev1.TaintEffect]string{
		corev1.TaintEffectPreferNoSchedule: "map[mon:0] []", corev1.TaintEffectNoSchedule: "map[] [mon]", corev1.TaintEffectNoExecute: "map[] []",
	} {
		s := site{
			node:  &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: "node.cilium.io/agent-not-ready", Effect: effect}}}},
			entry: &storageEntry{Storage: &v1alpha1.Storage{}},
		}
		if node := s.forDriver(&v1alpha1.StorageClusterSpec{}, []string{"mon"}, nil); fmt.Sprint(node.Fit, node.Tainted) != want {
			t.Errorf("%s: got %v %v, want %s", effect, node.Fit, node.Tainted, want)
		}
	}
}
