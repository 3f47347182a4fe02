package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/kube"
	"keelson.dev/keelson/internal/cli/report"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/kit"
)

// restore makes a Backup's claims and Buckets anew. Each gets its old spec, so that its manifest still applies, and an annotation
// that says where its data comes from.
type restore struct {
	session
	backup *v1alpha1.Backup
	into   string
	// classes and stores replace the ones that the Backup names.
	classes, stores map[string]string
}

// RestoreCommand returns `keelson backup restore`.
func RestoreCommand(conn *kube.Connection) *cobra.Command {
	var r restore
	cmd := &cobra.Command{
		Use: "restore NAME", Short: "Bring back a Backup's claims and Buckets, and overwrite nothing", Args: cobra.ExactArgs(1),
		Example: "  keelson backup restore before-upgrade -n shop --into shop-copy --class fast=large",
	}
	cmd.Flags().StringVar(&r.into, "into", "", "the namespace to restore into (default: the Backup's)")
	cmd.Flags().StringToStringVar(&r.classes, "class", nil, "a StorageClass to use in place of another, as OLD=NEW (repeatable)")
	cmd.Flags().StringToStringVar(&r.stores, "store", nil, "an ObjectStore to use in place of another, as OLD=NEW (repeatable)")
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	return inNamespace(conn, cmd, func(ctx context.Context, s session, name string) (err error) {
		if r.backup, err = s.get(ctx, name); err != nil {
			return err
		} else if r.backup.Status.CompletedAt == nil || r.backup.IsErasing() {
			return fmt.Errorf("the Backup %s is not ready: %s", name, messageOf(r.backup))
		}
		r.session, r.into = s, cmp.Or(r.into, s.namespace)
		return r.run(ctx, func() error {
			if *yes {
				return nil
			}
			return screen.Confirm(cmd, "Restore them?")
		})
	})
}

// wish is one claim or Bucket to fill. Its object has no UID if it does not exist yet.
type wish struct {
	item   v1alpha1.BackupItem
	object client.Object
}

func (r *restore) run(ctx context.Context, confirm func() error) error {
	var wishes []wish
	var names, left []string
	for _, item := range r.backup.Status.Items {
		object, why, err := r.objectFor(ctx, item)
		if err != nil {
			return err
		} else if why != "" {
			left = append(left, fmt.Sprintf("the %s %s", item, why))
		} else {
			wishes, names = append(wishes, wish{item, object}), append(names, item.String())
		}
	}
	var incomplete error
	if len(left) > 0 {
		incomplete = fmt.Errorf("not restored: %s. To put a claim back in place, use `keelson volume rollback`; to restore beside them, use --into", kit.Names(left))
	}
	if len(wishes) == 0 {
		return incomplete
	}
	r.out.Line(screen.Plainf("The namespace %s gets these as they were at %s: %s.", r.into, r.backup.Status.TakenAt.UTC().Format(time.RFC3339), kit.Names(names)))
	if len(left) > 0 {
		r.out.Line(screen.Warning.Of("These stay as they are:"), screen.Plain(kit.Names(left)+"."))
	}
	if err := confirm(); err != nil {
		return err
	}
	for _, w := range wishes {
		if err := r.ask(ctx, w); err != nil {
			return fmt.Errorf("the %s: %w", w.item, err)
		}
	}
	return errors.Join(r.fill(ctx, wishes), incomplete)
}

// fill takes the annotations off only at the end, so that an interrupted command finds all of its objects again.
func (r *restore) fill(ctx context.Context, wishes []wish) (err error) {
	if err := r.share(ctx); err != nil {
		return err
	}
	var filled []client.Object
	for _, w := range wishes {
		done, failed := r.await(ctx, w)
		if done {
			filled = append(filled, w.object)
		}
		if failed != nil {
			if err = errors.Join(err, fmt.Errorf("the %s: %w", w.item, failed)); !done {
				return errors.Join(err, r.unshare(context.WithoutCancel(ctx)))
			}
		}
	}
	for _, object := range filled {
		err = errors.Join(err, r.edit(ctx, object, func() { delete(object.GetAnnotations(), v1alpha1.AnnotationRestore) }))
	}
	if len(filled) < len(wishes) && r.into != r.backup.Namespace {
		r.out.Line(screen.Plainf("Until then, %s must stay in the Backup's spec.sharedWith. Run this command again afterwards to take it out.", r.into))
		return err
	}
	return errors.Join(err, r.unshare(ctx))
}

func (r *restore) request(item v1alpha1.BackupItem) string {
	return path.Join(r.backup.Namespace, r.backup.Name, item.Name)
}

// objectFor says why an item cannot be restored, or else returns the object to fill.
func (r *restore) objectFor(ctx context.Context, item v1alpha1.BackupItem) (_ client.Object, why string, _ error) {
	claim, bucket := &corev1.PersistentVolumeClaim{}, &v1alpha1.Bucket{}
	object := client.Object(claim)
	if item.IsBucket() {
		object = bucket
	}
	switch err := r.api.Get(ctx, client.ObjectKey{Namespace: r.into, Name: item.Name}, object); {
	case item.Damage != "":
		return nil, "is damaged in the Backup", nil
	case apierrors.IsNotFound(err):
	case err != nil:
		return nil, "", err
	case object.GetDeletionTimestamp() != nil:
		return nil, "is being deleted", nil
	case object.GetAnnotations()[v1alpha1.AnnotationRestore] == r.request(item):
		// This command was interrupted.
		return object, "", nil
	case item.IsBucket() && (bucket.Status.Usage == nil || bucket.Status.Usage.Objects == 0):
		// The operator looks again before it writes.
		return object, "", nil
	case !item.IsBucket() && claim.Spec.VolumeName == "" && claim.Spec.DataSourceRef != nil && claim.Spec.DataSourceRef.Kind == v1alpha1.KindBackupPolicy:
		// It is waiting for a backup, and holds nothing yet.
		return object, "", nil
	default:
		return nil, "exists", nil
	}
	if err := json.Unmarshal(item.Manifest.Raw, object); err != nil {
		return nil, "", err
	}
	if object.SetNamespace(r.into); item.IsBucket() {
		if bucket.Spec.Store = cmp.Or(r.stores[bucket.Spec.Store], bucket.Spec.Store); r.into != r.backup.Namespace {
			// A copy can have neither the original's name in S3, nor be open to its readers.
			bucket.Spec.BucketName, bucket.Spec.SharedWith, bucket.Spec.PublicRead = "", nil, false
		}
		return bucket, "", nil
	}
	was := ptr.Deref(claim.Spec.StorageClassName, "")
	claim.Spec.StorageClassName = new(cmp.Or(r.classes[was], was))
	if claim.Spec.Resources.Requests.Storage().Value() < item.Size {
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(item.Size, resource.BinarySI)}
	}
	_, err := r.classOf(ctx, claim)
	return claim, "", err
}

// classOf returns an empty class to a user who may not read it.
func (r *restore) classOf(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*storagev1.StorageClass, error) {
	class, name := &storagev1.StorageClass{}, ptr.Deref(claim.Spec.StorageClassName, "")
	if name == "" {
		return nil, fmt.Errorf("the claim %s had no StorageClass. Give it one with --class =NEW", claim.Name)
	}
	switch err := r.api.Get(ctx, client.ObjectKey{Name: name}, class); {
	case apierrors.IsNotFound(err) || (err == nil && class.Provisioner != v1alpha1.CSIDriver):
		return nil, fmt.Errorf("the claim %s needs the StorageClass %s, and Keelson has none of that name. Choose another with --class OLD=NEW", claim.Name, name)
	case err != nil && !apierrors.IsForbidden(err):
		return nil, err
	}
	return class, nil
}

// grant is the annotation on a Backup that says that this command, and not a person, has shared it with the namespace.
func (r *restore) grant() string { return "restoring.keelson.dev/" + r.into }

// editBackup reads the Backup anew, since another restore may be editing it too.
func (r *restore) editBackup(ctx context.Context, change func(*v1alpha1.Backup)) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		backup := &v1alpha1.Backup{}
		if err := r.api.Get(ctx, client.ObjectKeyFromObject(r.backup), backup); err != nil {
			return err
		}
		patch := client.MergeFromWithOptions(backup.DeepCopy(), client.MergeFromWithOptimisticLock{})
		change(backup)
		return r.api.Patch(ctx, backup, patch)
	})
}

func (r *restore) share(ctx context.Context) error {
	if r.into == r.backup.Namespace || slices.Contains(r.backup.Spec.SharedWith, r.into) {
		return nil
	}
	return r.editBackup(ctx, func(b *v1alpha1.Backup) {
		b.Spec.SharedWith = append(b.Spec.SharedWith, r.into)
		metav1.SetMetaDataAnnotation(&b.ObjectMeta, r.grant(), "true")
	})
}

func (r *restore) unshare(ctx context.Context) error {
	if r.into == r.backup.Namespace {
		return nil
	}
	return client.IgnoreNotFound(r.editBackup(ctx, func(b *v1alpha1.Backup) {
		if b.Annotations[r.grant()] != "" {
			b.Spec.SharedWith = slices.DeleteFunc(b.Spec.SharedWith, func(name string) bool { return name == r.into })
			delete(b.Annotations, r.grant())
		}
	}))
}

func (r *restore) ask(ctx context.Context, w wish) error {
	annotate := func() {
		annotations := map[string]string{v1alpha1.AnnotationRestore: r.request(w.item)}
		w.object.SetAnnotations(labels.Merge(w.object.GetAnnotations(), annotations))
	}
	if w.object.GetUID() != "" {
		return r.edit(ctx, w.object, annotate)
	}
	annotate()
	err := r.api.Create(ctx, w.object)
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no namespace %s. To make it, run: kubectl create namespace %[1]s", r.into)
	}
	return err
}

// await does not wait for a claim that gets its volume only when a pod uses it.
func (r *restore) await(ctx context.Context, w wish) (filled bool, _ error) {
	if claim, ok := w.object.(*corev1.PersistentVolumeClaim); ok && claim.Status.Phase != corev1.ClaimBound {
		if class, err := r.classOf(ctx, claim); err != nil {
			return false, err
		} else if ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer {
			r.out.Line(screen.Plainf("The %s is restored when a pod first uses it.", w.item))
			return false, nil
		}
	}
	var refused error
	if err := r.follow(ctx, func() (done bool, state string, err error) {
		if err := r.api.Get(ctx, client.ObjectKeyFromObject(w.object), w.object); err != nil {
			return false, "", err
		}
		switch o := w.object.(type) {
		case *corev1.PersistentVolumeClaim:
			done = o.Status.Phase == corev1.ClaimBound
			state, err = report.WhyPending(ctx, r.api, o)
		case *v1alpha1.Bucket:
			fill := cmp.Or(o.Status.Restore, &v1alpha1.BucketRestore{})
			done, state = strings.HasSuffix(fill.Request, r.request(w.item)) && fill.Outcome != "" && kit.IsTrue(o, v1alpha1.ConditionReady), messageOf(o)
			if done && fill.Outcome == v1alpha1.RestoreNotEmpty {
				refused = errors.New("it holds objects, and has been left as it is")
			}
		}
		return done, fmt.Sprintf("%s: %s", w.item, cmp.Or(state, "waiting")), err
	}); err != nil {
		return false, err
	}
	if refused == nil {
		r.out.Line(screen.Good.Of("Restored"), screen.Plainf("the %s.", w.item))
	}
	return true, refused
}
