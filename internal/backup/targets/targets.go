// Package targets is the operator's way to the BackupTargets. It opens each once, runs the jobs that work on their repositories
// (jobs.go), and finds the backup from which a claim or a Bucket is filled (find.go, choose.go and ledger.go).
package targets

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/backup/catalog"
	"keelson.dev/keelson/internal/backup/remote"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/kit"
)

// With errors.Is, these match the errors for a BackupTarget that does not exist, and for one that a namespace may not use.
const (
	ErrMissing    = kit.Cause("TargetMissing")
	ErrNotAllowed = kit.Cause("NamespaceNotAllowed")
)

// Targets holds the open targets.
type Targets struct {
	owned.API
	Mover mover.Runner
	// Erase erases one of a job's temporary volumes.
	Erase func(context.Context, handle.Handle) error

	mu   sync.Mutex
	open map[string]access
	// starting is held from counting the jobs until another has been started.
	starting sync.Mutex
	// choosing is held from reading a ledger until it has been written.
	choosing sync.Mutex
}

// access is what a target's URL and Secret open.
type access struct {
	location remote.Location
	password string
	Catalog  *catalog.Catalog
}

// Target is a BackupTarget that has been opened.
type Target struct {
	*v1alpha1.BackupTarget
	access
}

// Origin returns the ID of this Kubernetes cluster, which is the UID of its namespace kube-system.
func (t *Targets) Origin(ctx context.Context) (string, error) {
	namespace := &corev1.Namespace{}
	err := t.Client.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, namespace)
	return string(namespace.UID), err
}

// Open reads a target's Secret. It is for the target's own controller; the others use what that has last opened.
func (t *Targets) Open(ctx context.Context, object *v1alpha1.BackupTarget) (*Target, error) {
	secret := &corev1.Secret{}
	if err := t.Reader.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: object.Spec.SecretName}, secret); apierrors.IsNotFound(err) {
		return nil, kit.Waiting("SecretMissing", "There is no Secret %s in %s; create it", object.Spec.SecretName, v1alpha1.Namespace)
	} else if err != nil {
		return nil, err
	}
	// restic also ignores these around the password in a file, so the same file serves it and the Secret.
	entry := func(name string) string {
		return strings.TrimSpace(strings.TrimPrefix(string(secret.Data[name]), "\ufeff"))
	}
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "PASSWORD"} {
		if value := entry(name); value == "" || strings.Contains(value, "\x00") {
			return nil, kit.Stalled("InvalidSecret", "Secret %s needs the entry %s, as text in UTF-8", secret.Name, name)
		}
	}
	now := access{password: entry("PASSWORD"), location: remote.Location{
		URL: object.Spec.URL, AccessKey: entry("AWS_ACCESS_KEY_ID"), SecretKey: entry("AWS_SECRET_ACCESS_KEY"), Region: entry("AWS_REGION"), CA: entry("ca.crt"),
	}}
	origin, err := t.Origin(ctx)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if was := t.open[object.Name]; was.location == now.location && was.password == now.password {
		return &Target{object, was}, nil
	}
	folder, err := now.location.Open()
	if err != nil {
		return nil, err
	}
	if now.Catalog = catalog.New(folder, origin, now.password); t.open == nil {
		t.open = map[string]access{}
	}
	t.open[object.Name] = now
	return &Target{object, now}, nil
}

// Close forgets a target's keys and records.
func (t *Targets) Close(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, name)
}

// Listed returns a target that a namespace may use, and whose catalog has been read at some time. It need not answer now.
func (t *Targets) Listed(ctx context.Context, name, namespace string) (*Target, error) {
	target := &Target{BackupTarget: &v1alpha1.BackupTarget{}}
	if err := t.Client.Get(ctx, client.ObjectKey{Name: name}, target.BackupTarget); apierrors.IsNotFound(err) {
		return nil, kit.Waiting(string(ErrMissing), "There is no BackupTarget %q; this goes on by itself once an administrator has applied it", name)
	} else if err != nil {
		return nil, err
	}
	if err := t.CheckAllowed(ctx, target.BackupTarget, namespace); err != nil {
		return nil, err
	}
	t.mu.Lock()
	target.access = t.open[name]
	t.mu.Unlock()
	if target.Catalog == nil || target.Catalog.Listed().IsZero() || target.location.URL != target.Spec.URL {
		return nil, cmp.Or(target.unready(), kit.Waiting("TargetNotRead", "BackupTarget %s has not been read yet", name))
	}
	return target, nil
}

// Usable is Listed for a target that is Ready.
func (t *Targets) Usable(ctx context.Context, name, namespace string) (*Target, error) {
	target, err := t.Listed(ctx, name, namespace)
	if err != nil {
		return nil, err
	}
	return target, target.unready()
}

// unready passes on the target's own reason.
func (t *Target) unready() error {
	if ready := kit.Condition(t, v1alpha1.ConditionReady); ready.Status != metav1.ConditionTrue {
		return &kit.Blocked{
			Reason: cmp.Or(ready.Reason, "TargetNotRead"), Stalled: kit.IsTrue(t, v1alpha1.ConditionStalled),
			Message: fmt.Sprintf("BackupTarget %s is not ready: %s", t.Name, cmp.Or(ready.Message, "it is new")),
		}
	}
	return nil
}

// CheckAllowed returns ErrNotAllowed if a target is not for a namespace.
func (t *Targets) CheckAllowed(ctx context.Context, target *v1alpha1.BackupTarget, name string) error {
	allowed, err := metav1.LabelSelectorAsSelector(cmp.Or(target.Spec.AllowedNamespaces, &metav1.LabelSelector{}))
	if err != nil {
		return kit.Stalled("InvalidSpec", "No namespace can use BackupTarget %s until its spec.allowedNamespaces is corrected: %v", target.Name, err)
	}
	namespace := &corev1.Namespace{}
	if err := t.Client.Get(ctx, client.ObjectKey{Name: name}, namespace); err != nil || allowed.Matches(labels.Set(namespace.Labels)) {
		return err
	}
	return kit.Stalled(string(ErrNotAllowed), "BackupTarget %s is only for namespaces with the labels %s. Ask its administrator", target.Name, allowed)
}
