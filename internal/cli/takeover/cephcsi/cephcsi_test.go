package cephcsi

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/csi/handle"
)

const image = "csi-vol-11111111-2222-3333-4444-555555555555"

func parse[T any](t *testing.T, format string, args ...any) (value T) {
	t.Helper()
	if err := yaml.Unmarshal(fmt.Appendf(nil, format, args...), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func withVolumes(t *testing.T, attributes string, claims ...string) *survey {
	s := &survey{cluster: "main", pools: parse[v1alpha1.PoolList](t, "items: [{metadata: {name: fast}, spec: {cluster: main, existing: blocks}}]")}
	for _, claim := range claims {
		s.volumes.Items = append(s.volumes.Items, parse[corev1.PersistentVolume](t, `{metadata: {name: pvc-%s, annotations: {
			volume.kubernetes.io/provisioner-deletion-secret-name: theirs}}, spec: {claimRef: {namespace: shop, name: %[1]s, uid: u}, persistentVolumeReclaimPolicy: Retain,
			csi: {driver: rook-ceph.rbd.csi.ceph.com, fsType: xfs, volumeAttributes: {%s}}}}`, claim, attributes))
	}
	return s
}

func (s *survey) addPod(t *testing.T, name, owner string, claims ...string) {
	pod := parse[corev1.Pod](t, "metadata: {namespace: shop, name: %s, ownerReferences: [{kind: %s, controller: true}]}", name, owner)
	for _, claim := range claims {
		pod.Spec.Volumes = append(pod.Spec.Volumes, parse[corev1.Volume](t, "persistentVolumeClaim: {claimName: %s}", claim))
	}
	s.pods.Items = append(s.pods.Items, pod)
}

func all(client.ObjectKey) bool { return true }

func TestWhatStaysWithCephCSI(t *testing.T) {
	for attributes, want := range map[string]string{
		"pool: blocks, encrypted: 'true', imageName: " + image: "encrypts",
		"pool: blocks, radosNamespace: a, imageName: " + image: "RADOS namespace",
		"pool: blocks, dataPool: coded, imageName: " + image:   "no Pool stands for data in coded",
		"subvolumePath: /volumes/csi/a/":                       "shows a snapshot",
		"pool: blocks, staticVolume: 'true'":                   "static",
	} {
		if plan := decide(withVolumes(t, attributes, "a"), all); len(plan.Groups) > 0 || !strings.Contains(strings.Join(plan.Left, ""), want) {
			t.Errorf("%s: %+v, want it left with %q", attributes, plan, want)
		}
	}
}

func TestVolumesThatPodsTieTogetherMoveTogether(t *testing.T) {
	s := withVolumes(t, "pool: blocks, imageName: "+image, "a", "b", "c", "d", "e")
	s.addPod(t, "one", "ReplicaSet", "a", "c")
	s.addPod(t, "two", "ReplicaSet", "b", "c")
	s.addPod(t, "job", "Job", "e")
	describe := func(plan *Moves) (titles []string) {
		for _, step := range new(Mover).Steps(plan) {
			titles = append(titles, strings.TrimPrefix(step.Title, "Moving the volume of "))
		}
		return append(titles, plan.Left...)
	}
	want := []string{"shop/b and shop/a and shop/c, which restarts one, two", "shop/d", "The claim shop/e: nothing would start the pod job again; run this when it has ended"}
	if got := describe(decide(s, all)); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := describe(decide(s, func(claim client.ObjectKey) bool { return claim.Name == "a" })); !slices.Equal(got, want[:1]) {
		t.Errorf("for one claim, got %q", got)
	}
}

func TestTheSuccessorKeepsTheClaimAndThePolicy(t *testing.T) {
	pv := decide(withVolumes(t, "pool: blocks, imageName: "+image, "a"), all).Groups[0].Volumes[0].successor()
	h, err := handle.Parse(pv.Spec.CSI.VolumeHandle)
	if err != nil || h.Name != image || h.Parent != "fast" || pv.Name != "pvc-a" || pv.Spec.ClaimRef.UID != "u" || pv.Spec.CSI.FSType != "xfs" ||
		pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain || len(pv.Annotations) != 1 {
		t.Errorf("got %v (%v)", pv, err)
	}
}

func TestASnapshotFindsItsPoolWithoutAPoolOfData(t *testing.T) {
	s := &survey{cluster: "main", pools: parse[v1alpha1.PoolList](t, `items: [
		{metadata: {name: elsewhere}, spec: {cluster: other, existing: coded, existingMetadataPool: headers}},
		{metadata: {name: cheap}, spec: {cluster: main, existing: coded, existingMetadataPool: headers}},
		{metadata: {name: fast}, spec: {cluster: main, existing: blocks}}]`)}
	for _, c := range []struct{ data, headers, want string }{
		{"", "blocks", "fast"}, {"", "headers", "cheap"}, {"coded", "headers", "cheap"}, {"unknown", "headers", ""}, {"", "unknown", ""},
	} {
		if got, err := s.poolOfSnapshot(c.data, c.headers); got != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
