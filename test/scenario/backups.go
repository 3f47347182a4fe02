//go:build lab

package scenario

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
)

// BackupPassword is that of every target that AddTarget makes.
const BackupPassword = "the lab's password"

// AddTarget applies a BackupTarget and its Secret. keys has the entries of a Bucket's Secret. It does not wait.
func (w *World) AddTarget(name, url, password string, keys map[string]string) {
	w.Helper()
	system := *w
	system.Namespace = v1alpha1.Namespace
	system.Apply("apiVersion: v1\nkind: Secret\nmetadata: {name: %s}\nstringData: {AWS_ACCESS_KEY_ID: %q, AWS_SECRET_ACCESS_KEY: %q, PASSWORD: %q, ca.crt: %q}",
		name, keys["AWS_ACCESS_KEY_ID"], keys["AWS_SECRET_ACCESS_KEY"], password+"\n", keys["ca.crt"])
	w.Put("BackupTarget/"+name, fmt.Sprintf("url: %q, secretName: %s", url, name))
}

// FromBackup fills a claim from a Backup or a BackupPolicy.
func FromBackup(kind, name string) ClaimEdit {
	return func(c *corev1.PersistentVolumeClaimSpec) {
		c.DataSourceRef = &corev1.TypedObjectReference{APIGroup: new(v1alpha1.GroupVersion.Group), Kind: kind, Name: name}
	}
}

// BackUp takes a Backup, and returns its status.
func (w *World) BackUp(policy, name string) v1alpha1.BackupStatus {
	w.Helper()
	w.Keelson("backup", "now", policy, "-n", w.Namespace, "--name", name, "--timeout", (2 * *patience * 9 / 10).String())
	return w.Backup(name)
}

// Backup reads a Backup's status.
func (w *World) Backup(name string) v1alpha1.BackupStatus {
	w.Helper()
	backup := &v1alpha1.Backup{}
	w.Must(w.Client.Get(w.Ctx(), client.ObjectKey{Namespace: w.Namespace, Name: name}, backup))
	return backup.Status
}

// NoMoverLeft waits until no mover has anything in Kubernetes.
func (w *World) NoMoverLeft() {
	w.Helper()
	w.Await(func() error {
		left := w.Kubectl("-n", v1alpha1.Namespace, "get", "jobs,pods,pvc,pv,secrets", "-l", "keelson.dev/job", "-o", "name") +
			w.Kubectl("get", "nodeagents", "-o", "jsonpath={.items[*].spec.freezes}")
		if left != "" {
			return fmt.Errorf("these are left: %s", left)
		}
		return nil
	})
}
