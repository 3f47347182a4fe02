package failover

import (
	"errors"
	"fmt"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/driver"
)

func TestTooManyVanished(t *testing.T) {
	now := time.Now()
	// Each letter is a node: up, vanished, vanished at the same moment though heard later, vanished afterwards, or long dead.
	ago := map[rune]time.Duration{'u': 9 * time.Second, 'v': time.Minute, 's': 50 * time.Second, 'a': 25 * time.Second, 'd': time.Hour}
	for nodes, held := range map[string]bool{
		"vuu": false, "vu": true, "vvuu": true, "vvuuu": false, "vduu": false, "vdu": true, "v": true, "vsu": true, "vau": true,
	} {
		var all []pulse
		for _, letter := range nodes {
			all = append(all, pulse{heard: now.Add(-ago[letter]), every: usualRenewal})
		}
		if err := tooManyVanished(all[0], all, now); (err != nil) != held {
			t.Errorf("%s: %v", nodes, err)
		}
	}
	// When the API server stops, one node is the first to count as silent.
	first := pulse{heard: now.Add(-22 * time.Second), every: usualRenewal}
	later := pulse{heard: now.Add(-12 * time.Second), every: usualRenewal}
	if tooManyVanished(first, []pulse{first, later, later}, now) == nil {
		t.Error("nodes that have not been heard since the outage count as present")
	}
}

func TestJudge(t *testing.T) {
	const unknown, answers, silent = driver.ClientUnknown, driver.ClientAnswers, driver.ClientSilent
	failed := errors.New("no quorum")
	for name, c := range map[string]struct {
		unreachable bool
		clients     []driver.ClientState
		unasked     error
		want        string
	}{
		"a loss of power":                  {false, []driver.ClientState{silent, unknown}, nil, "true <nil>"},
		"one of two pools is down":         {false, []driver.ClientState{silent, unknown}, failed, "true <nil>"},
		"a slow kubelet":                   {false, []driver.ClientState{silent, answers}, nil, "false " + errStillWorking.Error()},
		"a partition from Kubernetes only": {true, []driver.ClientState{answers}, nil, "false " + errStillWorking.Error()},
		"nothing is mounted yet":           {false, []driver.ClientState{unknown}, nil, "false <nil>"},
		"the same, once Kubernetes agrees": {true, []driver.ClientState{unknown}, nil, "true <nil>"},
		"Ceph has yet to notice":           {false, []driver.ClientState{unknown}, failed, "false <nil>"},
		"Ceph stays away":                  {true, []driver.ClientState{unknown}, failed, "false the storage system cannot say whether the node still writes: no quorum"},
	} {
		if got := fmt.Sprint(judge(pulse{unreachable: c.unreachable}, c.clients, c.unasked)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestPulseGoesByTheOperatorsClock(t *testing.T) {
	l, start := &leases{byNode: map[string]renewal{}}, time.Now()
	gaveUp := start.Add(-time.Hour)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}
	renew := func(stamp, at time.Time) {
		l.note(&coordinationv1.Lease{ObjectMeta: node.ObjectMeta, Spec: coordinationv1.LeaseSpec{
			RenewTime: &metav1.MicroTime{Time: stamp}, LeaseDurationSeconds: new(int32(120)),
		}}, at)
	}
	expect := func(what string, want time.Time) {
		t.Helper()
		if got := l.pulseOf(node, start).heard; !got.Equal(want) {
			t.Errorf("%s: heard at %s, want %s", what, got, want)
		}
	}
	expect("without a Lease", start)
	wrongClock := start.Add(-24 * time.Hour)
	renew(wrongClock, start.Add(time.Second))
	renew(wrongClock, start.Add(time.Minute))
	expect("a Lease that stands still", start.Add(time.Second))
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.NewTime(gaveUp)}}
	expect("a node that died before the operator started", gaveUp)
	renew(wrongClock.Add(-time.Second), start.Add(2*time.Minute))
	expect("a node that is back", start.Add(2*time.Minute))
	if p := l.pulseOf(node, start); p.silentAt().Sub(p.heard) != 66*time.Second {
		t.Errorf("a kubelet that renews every 30 s is silent after %s", p.silentAt().Sub(p.heard))
	}
}
