package controller

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/driver"
)

func TestOnlyTheFencedMachineCanLiftItsFence(t *testing.T) {
	made := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(made)},
		Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.0.0.1"}}},
	}
	for name, c := range map[string]struct {
		fence driver.Fence
		want  bool
	}{
		"the Node that got the volume":      {driver.Fence{Attached: made.Add(time.Hour), Address: "192.168.0.1"}, true},
		"it has registered again":           {driver.Fence{Attached: made.Add(-time.Hour), Address: "10.0.0.1"}, true},
		"another machine has taken it over": {driver.Fence{Attached: made.Add(-time.Hour), Address: "10.0.0.2"}, false},
		"the driver does not say":           {driver.Fence{}, true},
	} {
		if got := isSameMachine(node, c.fence); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
