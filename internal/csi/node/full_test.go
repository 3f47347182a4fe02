package node

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func TestAClientIsEndedOnlyWhenNoPodNeedsIt(t *testing.T) {
	stopped := []types.UID{"stopped"}
	for _, c := range []struct {
		what string
		pods map[string]pod
		want remedy
	}{
		{"a pod that runs", map[string]pod{"a": {UID: "runs"}}, keepWaiting},
		{"a pod that the kubelet has not named", map[string]pod{"a": {}}, keepWaiting},
		{"a pod that should have stopped", map[string]pod{"a": {UID: "stopped"}}, endClient},
		{"an unmount that hangs", nil, endClient},
		{"one pod stops and another runs", map[string]pod{"a": {UID: "stopped"}, "b": {UID: "runs"}}, letWritesThrough},
		{"the pod that stops had an earlier client", map[string]pod{"a": {UID: "stopped", Stale: true}, "b": {UID: "runs"}}, keepWaiting},
		{"the pod that runs had an earlier client", map[string]pod{"a": {UID: "stopped"}, "b": {UID: "runs", Stale: true}}, endClient},
	} {
		if got := remedyFor(c.pods, stopped); got != c.want {
			t.Errorf("%s: got remedy %d, want %d", c.what, got, c.want)
		}
	}
}
