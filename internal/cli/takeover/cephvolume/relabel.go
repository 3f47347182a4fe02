package cephvolume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/takeover/live"
	"keelson.dev/keelson/internal/diskkeys"
)

// Labeller runs the pods that change a cluster's labels, one at a time.
type Labeller struct {
	API     client.Client
	Ceph    live.Ceph
	Wait    live.Waiter
	Cluster *v1alpha1.StorageCluster
}

// CheckKeys returns nil once an OSD's turn will not be held up for want of a key.
func (l Labeller) CheckKeys(ctx context.Context, osd model.InheritedOSD) error {
	_, err := l.files(ctx, osd)
	return err
}

// Relabel is for an OSD that has stopped. It returns once the operator knows its devices.
func (l Labeller) Relabel(ctx context.Context, node string, osd model.InheritedOSD) error {
	if err := l.run(ctx, node, osd); err != nil {
		return err
	}
	isKnown := func(d v1alpha1.Device) bool {
		return d.ID == osd.UUID && !d.Incomplete() && d.Encrypted == (len(osd.Encrypted) > 0) && d.HasDatabase() == osd.Database
	}
	return l.Wait.Until(ctx, func() error {
		var all v1alpha1.StorageNodeList
		err := l.API.List(ctx, &all)
		if err != nil || slices.ContainsFunc(all.Items, func(n v1alpha1.StorageNode) bool { return slices.ContainsFunc(n.Status.Devices, isKnown) }) {
			return err
		}
		return fmt.Errorf("the agent on %s has yet to see the new labels of %s; see `keelson disks`", node, osd.UUID)
	})
}

// Revoke leaves Keelson's key as the only one that unlocks an OSD.
func (l Labeller) Revoke(ctx context.Context, node string, osd model.InheritedOSD) error {
	osd.Revoke = true
	// The passphrase leaves the monitors only after it has left the disks.
	if err := l.run(ctx, node, osd); err != nil && !live.IsMissing(err) {
		return err
	}
	if err := live.Do(ctx, l.Ceph, "ceph", "auth", "rm", "client.osd-lockbox."+osd.UUID); err != nil && !live.IsMissing(err) {
		return err
	}
	return live.Do(ctx, l.Ceph, "ceph", "config-key", "rm", passphraseKey(osd.UUID))
}

func (l Labeller) files(ctx context.Context, osd model.InheritedOSD) (map[string][]byte, error) {
	if len(osd.Encrypted) == 0 {
		return osd.Files(l.Cluster, nil, "")
	}
	keys, err := diskkeys.Read(ctx, l.API, &driver.Cluster{Name: l.Cluster.Name, Identity: driver.Identity{ID: l.Cluster.Spec.ID}})
	if len(keys) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("the operator has not read the disks' key; `keelson status %s` says why", l.Cluster.Name))
	}
	passphrase, err := l.Ceph.Run(ctx, "ceph", "config-key", "get", passphraseKey(osd.UUID))
	if err != nil {
		return nil, err
	}
	return osd.Files(l.Cluster, keys, strings.TrimSpace(string(passphrase)))
}

// meta is that of the pod, and of the Secret with its files.
func (l Labeller) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: l.Cluster.Name + "-relabel"}
}

// Stop removes the pod and its keys, which a command that was killed leaves behind.
func (l Labeller) Stop(ctx context.Context) error {
	return l.Wait.Until(ctx, func() error {
		err := l.API.Delete(ctx, &corev1.Pod{ObjectMeta: l.meta()})
		if err == nil {
			return fmt.Errorf("the pod %s has not stopped", l.meta().Name)
		}
		return cmp.Or(client.IgnoreNotFound(err), client.IgnoreNotFound(l.API.Delete(ctx, &corev1.Secret{ObjectMeta: l.meta()})))
	})
}

func (l Labeller) run(ctx context.Context, node string, osd model.InheritedOSD) (err error) {
	if err := l.Stop(ctx); err != nil {
		return err
	}
	files, filesErr := l.files(ctx, osd)
	pod, err := l.pod(ctx, node)
	if err := cmp.Or(filesErr, err); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Stop(ctx)) }()
	if err := cmp.Or(l.API.Create(ctx, &corev1.Secret{ObjectMeta: l.meta(), Data: files}), l.API.Create(ctx, pod)); err != nil {
		return err
	}
	err = l.Wait.Until(ctx, func() error {
		if err := l.API.Get(ctx, client.ObjectKeyFromObject(pod), pod); err != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			return err
		}
		return fmt.Errorf("the pod %s on %s has not finished", pod.Name, node)
	})
	if err != nil || pod.Status.Phase == corev1.PodSucceeded {
		return err
	}
	why := pod.Status.Message
	for _, c := range pod.Status.ContainerStatuses {
		if ended := c.State.Terminated; ended != nil {
			why = cmp.Or(ended.Message, ended.Reason)
		}
	}
	return fmt.Errorf("labelling its disks on %s: %s", node, why)
}

func (l Labeller) pod(ctx context.Context, node string) (*corev1.Pod, error) {
	helpers, err := l.helperDir(ctx)
	spec := driver.NewPod("relabel", l.Cluster.Spec.Image, []string{"ceph", "relabel"})
	spec.NodeName, spec.RestartPolicy, spec.AutomountServiceAccountToken = node, corev1.RestartPolicyNever, new(false)
	spec.ImagePullSecrets, spec.Tolerations = l.Cluster.Spec.ImagePullSecrets, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	driver.MountDisks(&spec)
	driver.MountFolder(&spec, "bin", helpers, driver.HelperDir, true)
	files := &corev1.SecretVolumeSource{SecretName: l.meta().Name, DefaultMode: new(int32(0o400))}
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "files", VolumeSource: corev1.VolumeSource{Secret: files}})
	spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "files", MountPath: driver.FilesDir, ReadOnly: true})
	return &corev1.Pod{ObjectMeta: l.meta(), Spec: spec}, err
}

// helperDir finds the nodes' folder of helpers in a manager, which is replaced before any OSD.
func (l Labeller) helperDir(ctx context.Context) (string, error) {
	var managers appsv1.DeploymentList
	err := l.API.List(ctx, &managers, client.InNamespace(v1alpha1.Namespace),
		client.MatchingLabels{v1alpha1.LabelCluster: l.Cluster.Name, v1alpha1.LabelDaemon: model.TypeMgr})
	for _, d := range managers.Items {
		pod := d.Spec.Template.Spec
		for _, mount := range pod.Containers[0].VolumeMounts {
			if mount.MountPath == driver.HelperDir {
				return model.Find(pod.Volumes, func(v *corev1.Volume) bool { return v.Name == mount.Name }).HostPath.Path, nil
			}
		}
	}
	return "", cmp.Or(err, errors.New("no manager of Keelson's is running"))
}
