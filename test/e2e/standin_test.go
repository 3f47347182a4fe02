//go:build lab

package e2e_test

import (
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/test/scenario"
)

func TestSnapshotControllerStandsInOnlyWhenThereIsNone(t *testing.T) {
	w := scenario.Quickstart(t)
	// The log then starts with this test.
	w.CrashOperator()
	said := func(words string) int {
		return strings.Count(w.Kubectl("-n", v1alpha1.Namespace, "logs", w.OperatorPod().Name), words)
	}
	const starts = "running one"
	w.Claim("data", "fast", "32Mi")
	w.Bound("data")

	w.Step("a content that has no snapshot is protected, so that deleting it erases the snapshot", func(w *scenario.World) {
		w.Apply(`apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotContent
metadata: {name: lone}
spec:
  driver: csi.keelson.dev
  deletionPolicy: Retain
  source: {snapshotHandle: "1:B:main:fast:snap-0"}
  volumeSnapshotRef: {namespace: default, name: gone, uid: 00000000-0000-0000-0000-000000000000}`)
		w.FieldIs("volumesnapshotcontent/lone", ".metadata.finalizers[0]", "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection")
		w.Kubectl("annotate", "volumesnapshotcontent/lone", "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted=yes")
		w.Delete("volumesnapshotcontent/lone")
	})
	w.Step("with no controller, snapshots work", func(w *scenario.World) {
		w.Snapshot("first", "fast", "data")
		scenario.Equal(w, "the starts of the stand-in", said(starts), 1)
	})
	w.Step("it gives way to a controller that has no lease, however slow that one's driver is", func(w *scenario.World) {
		w.Apply("apiVersion: snapshot.storage.k8s.io/v1\nkind: VolumeSnapshot\nmetadata: {name: slow}\nspec: {source: {volumeSnapshotContentName: another-vendors}}")
		w.FieldIs("volumesnapshot/slow", ".status.readyToUse", "false")
		w.Kubectl("patch", "volumesnapshot/slow", "--subresource", "status", "--field-manager", "snapshot-controller", "--type", "merge",
			"-p", `{"status": {"boundVolumeSnapshotContentName": "another-vendors"}}`)
		w.Await(func() error {
			return scenario.Holds(w.Kubectl("-n", v1alpha1.Namespace, "logs", w.OperatorPod().Name), "leaving the work to it")
		})
		time.Sleep(75 * time.Second)
		scenario.Equal(w, "the starts of the stand-in", said(starts), 1)
	})
	w.Step("it takes over when that controller has gone", func(w *scenario.World) {
		w.Snapshot("second", "fast", "data")
		scenario.Equal(w, "the starts of the stand-in", said(starts), 2)
	})
}
