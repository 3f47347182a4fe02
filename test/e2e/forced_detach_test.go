//go:build lab

package e2e_test

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/test/scenario"
)

// TestForcedDetach cuts a writer's node off, has Kubernetes move the volume, and lets the old writer back.
func TestForcedDetach(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Claim("data", "fast", "1Gi", scenario.Raw)
	w.Claim("bystander", "fast", "1Gi")
	old := w.NodeWithoutOperator()
	other := map[bool]string{true: "node1", false: "node2"}[old != "node1"]
	w.Launch("bystander", other, "bystander")
	w.Pod("old", old, "data", scenario.Device)
	w.Running("bystander")
	load := w.StartLoad("bystander")

	// The kubelet ends its pods when it returns, so the late writer is a process of the node itself.
	volume := w.Bound("data")
	device := "/dev/keelson/" + volume
	put := "echo %s | dd of=%s bs=4096 conv=sync,fsync oflag=direct"
	w.In("old", fmt.Sprintf(put, "first", "/data"))
	w.Must(w.Lab.NodeCut(w.Ctx(), old))
	late := make(chan error, 1)
	go func() {
		late <- scenario.Failure(w.Lab.Output(w.Ctx(), old, "sh", "-ec", fmt.Sprintf(put, "late", device)))
	}()

	w.Kubectl("delete", "volumeattachment", "--wait=false", "--ignore-not-found", w.Field("volumeattachments",
		`.items[?(@.spec.source.persistentVolumeName=="`+volume+`")].metadata.name`))
	w.Kubectl("delete", "pod", "old", "--force")
	w.Kubectl("taint", "node", old, "node.kubernetes.io/out-of-service=test:NoSchedule")
	w.Pod("new", other, "data", scenario.Device)
	read := func() string { return w.In("new", "dd if=/data bs=4096 count=1 iflag=direct 2>/dev/null | head -n 1") }
	scenario.Equal(w, "what the new pod finds", read(), "first")
	w.In("new", fmt.Sprintf(put, "second", "/data"))
	w.CephSays("config-key ls", "keelson/v1/fence/")

	w.Must(w.Lab.NodeHeal(w.Ctx(), old))
	w.Await(func() error {
		if len(late) == 0 {
			return errors.New("the late write has not returned")
		}
		return nil
	})
	w.Refused(<-late, "Input/output error")
	scenario.Equal(w, "the volume after the late write", read(), "second")
	load.Stop()

	w.Step("the node is usable again", func(w *scenario.World) {
		w.Kubectl("taint", "node", old, "node.kubernetes.io/out-of-service-")
		w.Await(func() error {
			if keys, err := w.TryCeph("config-key ls"); err != nil || strings.Contains(keys, "keelson/v1/fence/") {
				return cmp.Or(err, errors.New("the fence still stands"))
			}
			return nil
		})
		w.Delete("pod/new")
		w.Pod("new", old, "data", scenario.Device)
		scenario.Equal(w, "the volume back on its first node", read(), "second")
		w.Healthy()
	})
}
