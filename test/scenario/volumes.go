//go:build lab

package scenario

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab/image"
)

// ClaimEdit changes a claim before it is made.
type ClaimEdit func(*corev1.PersistentVolumeClaimSpec)

// Mode sets a claim's access mode.
func Mode(mode corev1.PersistentVolumeAccessMode) ClaimEdit {
	return func(c *corev1.PersistentVolumeClaimSpec) { c.AccessModes[0] = mode }
}

// Raw asks for a block device.
func Raw(c *corev1.PersistentVolumeClaimSpec) { c.VolumeMode = new(corev1.PersistentVolumeBlock) }

// FromClaim asks for a clone.
func FromClaim(name string) ClaimEdit {
	return func(c *corev1.PersistentVolumeClaimSpec) {
		c.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: name}
	}
}

// FromSnapshot asks for a snapshot's contents.
func FromSnapshot(name string) ClaimEdit {
	return func(c *corev1.PersistentVolumeClaimSpec) {
		c.DataSource = &corev1.TypedLocalObjectReference{APIGroup: new("snapshot.storage.k8s.io"), Kind: "VolumeSnapshot", Name: name}
	}
}

// Claim makes a claim, and does not wait for it.
func (w *World) Claim(name, class, size string, edits ...ClaimEdit) {
	w.Helper()
	w.Must(w.Client.Create(w.Ctx(), w.NewClaim(name, class, size, edits...)))
}

// NewClaim only builds one.
func (w *World) NewClaim(name, class, size string, edits ...ClaimEdit) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}},
		},
	}
	for _, edit := range edits {
		edit(&claim.Spec)
	}
	return claim
}

// Bound waits for a claim, and returns the name of its volume.
func (w *World) Bound(name string) string {
	w.Helper()
	claim := &corev1.PersistentVolumeClaim{}
	w.Await(func() error {
		err := w.Client.Get(w.Ctx(), client.ObjectKey{Namespace: w.Namespace, Name: name}, claim)
		if err == nil && claim.Status.Phase != corev1.ClaimBound {
			err = fmt.Errorf("claim %s is %s", name, claim.Status.Phase)
		}
		return err
	})
	return claim.Spec.VolumeName
}

// Snapshot takes a snapshot of a claim and waits for it. The class may be empty.
func (w *World) Snapshot(name, class, claim string) {
	w.Helper()
	w.Apply(`apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata: {name: %s}
spec: {volumeSnapshotClassName: %s, source: {persistentVolumeClaimName: %s}}`, name, class, claim)
	w.FieldIs("volumesnapshot/"+name, ".status.readyToUse", "true")
}

// PodEdit changes a pod before it is made.
type PodEdit func(*corev1.PodSpec)

// Device gives the pod its claim as the block device /data.
func Device(p *corev1.PodSpec) {
	p.Containers[0].VolumeMounts, p.Containers[0].VolumeDevices = nil, []corev1.VolumeDevice{{Name: "data", DevicePath: "/data"}}
}

// Tools gives the pod the image that has fio, restic, rclone and the programs for ACLs and extended attributes.
func Tools(p *corev1.PodSpec) { p.Containers[0].Image = image.Tools }

// Launch makes a pod that has a claim at /data and sleeps, and does not wait for it.
func (w *World) Launch(name, node, claim string, edits ...PodEdit) {
	w.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: name},
		Spec: corev1.PodSpec{
			NodeSelector: map[string]string{corev1.LabelHostname: node}, TerminationGracePeriodSeconds: new(int64(1)),
			Tolerations: toleratesMachine,
			Containers: []corev1.Container{{
				Name: "main", Image: image.Busybox, Command: []string{"sh", "-c", "trap exit TERM; sleep 2147483647 & wait"},
				VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}},
			}},
			Volumes: []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
			}}},
		},
	}
	for _, edit := range edits {
		edit(&pod.Spec)
	}
	// A new namespace takes a moment to get its service account.
	w.Await(func() error { return w.Client.Create(w.Ctx(), pod) })
}

// Running waits for pods.
func (w *World) Running(names ...string) {
	w.Helper()
	for _, name := range names {
		w.Await(func() error {
			pod := &corev1.Pod{}
			err := w.Client.Get(w.Ctx(), client.ObjectKey{Namespace: w.Namespace, Name: name}, pod)
			if err == nil && pod.Status.Phase != corev1.PodRunning {
				err = errors.Join(fmt.Errorf("pod %s is %s", name, pod.Status.Phase), w.remindScheduler(pod))
			}
			return err
		})
	}
}

// remindScheduler touches the bound claims of a pod that was refused for an unbound one. Kubernetes' scheduler can miss a
// binding, and then looks at the pod again only after five minutes.
func (w *World) remindScheduler(pod *corev1.Pod) error {
	if !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return strings.Contains(c.Message, "unbound immediate") && time.Since(c.LastTransitionTime.Time) > 30*time.Second
	}) {
		return nil
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		claim := &corev1.PersistentVolumeClaim{}
		err := w.Client.Get(w.Ctx(), client.ObjectKey{Namespace: pod.Namespace, Name: volume.PersistentVolumeClaim.ClaimName}, claim)
		if err != nil || claim.Status.Phase != corev1.ClaimBound {
			return err
		}
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, "lab.keelson.dev/awaited-by", pod.Name)
		if err := w.Client.Update(w.Ctx(), claim); err != nil {
			return err
		}
	}
	return nil
}

// Pod launches a pod and waits for it.
func (w *World) Pod(name, node, claim string, edits ...PodEdit) {
	w.Helper()
	w.Launch(name, node, claim, edits...)
	w.Running(name)
}

// TryIn runs a script in a pod.
func (w *World) TryIn(pod, script string) (string, error) {
	return w.TryKubectl("exec", pod, "--", "sh", "-ec", script)
}

// In is TryIn that must succeed.
func (w *World) In(pod, script string) string {
	w.Helper()
	return w.must(w.TryIn(pod, script))
}

// Write puts random data in a file of the pod's volume, flushes it, and returns its checksum.
func (w *World) Write(pod, file string, mebibytes int) string {
	w.Helper()
	w.In(pod, fmt.Sprintf("dd if=/dev/urandom of=/data/%s bs=1M count=%d conv=fsync", file, mebibytes))
	return w.In(pod, "sha256sum </data/"+file)
}

// Reads ends the test unless a file has the checksum.
func (w *World) Reads(pod, file, sum string) {
	w.Helper()
	Equal(w, "checksum of "+file+" in "+pod, w.In(pod, "sha256sum </data/"+file), sum)
}

// Empty deletes the test's pods, snapshots and claims, and waits until their volumes have gone.
func (w *World) Empty() {
	w.Helper()
	w.Delete("pods,volumesnapshots,persistentvolumeclaims", "--all")
	w.Await(func() error {
		var volumes corev1.PersistentVolumeList
		if err := w.Client.List(w.Ctx(), &volumes); err != nil {
			return err
		}
		for _, pv := range volumes.Items {
			if pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.Namespace == w.Namespace && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
				return fmt.Errorf("volume %s is still there", pv.Name)
			}
		}
		return nil
	})
}

// Load is a loop in a pod that writes, flushes and reads back, and stops at the first error.
type Load struct {
	w   *World
	pod string
}

const loadScript = `n=0
while [ ! -e /tmp/stop ]; do
  n=$((n+1)) file=/data/load-$(hostname)-$((n%8))
  head -c 65536 /dev/urandom >/tmp/block
  dd if=/tmp/block of=$file conv=fsync 2>/tmp/error
  dd if=$file iflag=direct bs=64k 2>/tmp/error | cmp /tmp/block - >/tmp/error 2>&1
  echo $n >/tmp/count.new; mv /tmp/count.new /tmp/count
  sleep 0.2
done
: >/tmp/finished`

// StartLoad starts a Load and waits for its first write.
func (w *World) StartLoad(pod string) Load {
	w.Helper()
	w.Kubectl("exec", pod, "--", "sh", "-c", `rm -f /tmp/stop /tmp/ended /tmp/finished; echo 0 >/tmp/count; (sh -ec "$0"; : >/tmp/ended) >/dev/null 2>&1 &`, loadScript)
	load := Load{w, pod}
	load.GoesOn()
	return load
}

// GoesOn waits for further writes to be acknowledged.
func (l Load) GoesOn() {
	l.w.Helper()
	read := func() int {
		text := l.w.In(l.pod, "if [ -e /tmp/ended ]; then cat /tmp/error; else cat /tmp/count; fi")
		n, err := strconv.Atoi(text)
		if err != nil {
			l.w.Fatalf("the load in %s has met an error: %s", l.pod, text)
		}
		return n
	}
	from := read()
	l.w.Await(func() error {
		if now := read(); now < from+2 {
			return fmt.Errorf("the load in %s is stuck at write %d", l.pod, now)
		}
		return nil
	})
}

// Stop ends a Load that must have met no error.
func (l Load) Stop() {
	l.w.Helper()
	l.GoesOn()
	l.w.In(l.pod, ": >/tmp/stop; until [ -e /tmp/ended ]; do sleep 0.1; done; [ -e /tmp/finished ] || { cat /tmp/error; exit 1; }")
}

// Forget removes the test's pods, a claim and its PersistentVolume, and keeps the volume itself. It returns
// what makes the two objects anew.
func (w *World) Forget(name string) (revive func()) {
	w.Helper()
	pv, claim := &corev1.PersistentVolume{}, &corev1.PersistentVolumeClaim{}
	w.Must(w.Client.Get(w.Ctx(), client.ObjectKey{Namespace: w.Namespace, Name: name}, claim))
	w.Must(w.Client.Get(w.Ctx(), client.ObjectKey{Name: claim.Spec.VolumeName}, pv))
	w.Patch("pv/"+pv.Name, "persistentVolumeReclaimPolicy: Retain")
	w.Delete("pods", "--all")
	w.Delete("pvc/"+name, "pv/"+pv.Name)
	return func() {
		pv.ObjectMeta = metav1.ObjectMeta{Name: pv.Name, Annotations: map[string]string{"pv.kubernetes.io/provisioned-by": v1alpha1.CSIDriver}}
		pv.Spec.ClaimRef, claim.ObjectMeta = nil, metav1.ObjectMeta{Namespace: w.Namespace, Name: name}
		w.Must(errors.Join(w.Client.Create(w.Ctx(), pv), w.Client.Create(w.Ctx(), claim)))
	}
}

// StatefulSet runs a script in the pod NAME-0, which has the claim of the same name at /data and prefers a node.
func (w *World) StatefulSet(name, node, script string) {
	w.Helper()
	w.Apply(`apiVersion: apps/v1
kind: StatefulSet
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      terminationGracePeriodSeconds: 1
      tolerations: [{key: %[5]s, operator: Exists}]
      affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, preference: {matchFields: [{key: metadata.name, operator: In, values: [%[2]s]}]}}]}}
      containers: [{name: main, image: %[3]q, command: [sh, -ec, %[4]q], volumeMounts: [{name: data, mountPath: /data}]}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: %[1]s}}]`, name, node, image.Busybox, strings.ReplaceAll(script, "$", "$$"), MachineTaint)
	w.Running(name + "-0")
}
