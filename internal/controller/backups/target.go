package backups

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/backup/catalog"
	"keelson.dev/keelson/internal/backup/targets"
	"keelson.dev/keelson/internal/identity"
	"keelson.dev/keelson/internal/mover/order"
	"keelson.dev/keelson/kit"
)

// targetReconciler works on one BackupTarget.
type targetReconciler struct {
	*controller
	object *v1alpha1.BackupTarget
}

func (r targetReconciler) job() string { return "identities-" + r.object.Name }

func (r targetReconciler) reconcile(ctx context.Context, report *kit.Report) {
	target, err := r.Targets.Open(ctx, r.object)
	if !report.Require("read the Secret", err) {
		return
	}
	if r.object.Status.Origin, err = r.Targets.Origin(ctx); !report.Require("read the catalog", cmp.Or(err, r.refresh(ctx, target))) {
		return
	}
	records := target.Catalog.All()
	absent, err := r.list(ctx, records)
	report.Advise("list the Backups", err)
	if unreadable := target.Catalog.Unreadable(); len(unreadable) > 0 {
		report.Advise("read the catalog", kit.Stalled("CatalogDamaged", "%d records cannot be read: %s", len(unreadable), kit.Names(unreadable)))
	}
	// A target that is full or read-only still serves restores.
	if err = target.Catalog.Join(ctx); err == nil {
		err = r.saveIdentities(ctx, target)
	}
	report.Advise("write to it", err)
	summary := fmt.Sprintf("It holds %d backups", len(records))
	if len(absent) > 0 {
		summary += ". To list the others as Backups, create their namespaces: " + kit.Names(absent)
	}
	report.Summarize(summary)
}

// refresh spares the target a listing at each look at a mover, unless it has had a fault.
func (r targetReconciler) refresh(ctx context.Context, target *targets.Target) error {
	if kit.IsTrue(r.object, v1alpha1.ConditionReady) && time.Since(target.Catalog.Listed()) < 10*time.Second {
		return nil
	}
	return target.Catalog.Refresh(ctx)
}

// list makes a Backup for each record that has none. It returns the namespaces that have records and do not exist.
func (r targetReconciler) list(ctx context.Context, records []*catalog.Record) (absent []string, err error) {
	byNamespace := map[string][]*catalog.Record{}
	for _, record := range records {
		byNamespace[record.Namespace] = append(byNamespace[record.Namespace], record)
	}
	for _, name := range slices.Sorted(maps.Keys(byNamespace)) {
		namespace := &corev1.Namespace{}
		switch failed := r.Client.Get(ctx, client.ObjectKey{Name: name}, namespace); {
		case apierrors.IsNotFound(failed):
			absent = append(absent, name)
		case failed != nil:
			return nil, failed
		case namespace.DeletionTimestamp == nil && r.Targets.CheckAllowed(ctx, r.object, name) == nil:
			err = errors.Join(err, r.listIn(ctx, name, byNamespace[name]))
		}
	}
	return absent, err
}

func (r targetReconciler) listIn(ctx context.Context, namespace string, records []*catalog.Record) error {
	all, err := r.backupsIn(ctx, namespace)
	if err != nil {
		return err
	}
	listed, named := map[string]bool{}, map[string]*v1alpha1.Backup{}
	for _, b := range all {
		place := cmp.Or(b.Spec.Found, &v1alpha1.FoundBackup{Target: b.Status.Target, ID: b.Status.ID})
		listed[place.ID], named[b.Name] = listed[place.ID] || place.Target == r.object.Name, b
	}
	for _, record := range records {
		backup := &v1alpha1.Backup{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: record.Name, Labels: map[string]string{v1alpha1.LabelNoBackup: "true"}},
			Spec:       v1alpha1.BackupSpec{Policy: record.Policy, Found: &v1alpha1.FoundBackup{Target: r.object.Name, ID: record.ID}},
		}
		namesake := named[record.Name]
		if listed[record.ID] || (namesake != nil && namesake.Spec.Found == nil && namesake.Status.ID == "") {
			// A namesake that has not begun may yet come to stand for the record.
			continue
		} else if namesake != nil {
			backup.Name = fmt.Sprintf("%s-%.8s", strings.TrimRight(record.Name[:min(len(record.Name), 91)], ".-"), record.ID)
		}
		if err := r.Client.Create(ctx, backup); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
		named[backup.Name] = backup
	}
	return nil
}

// identitiesRepository stands in the place of a namespace, which cannot have such a name.
const identitiesRepository = "_identities"

// saveIdentities stores the clusters' identities whenever one has changed.
func (r targetReconciler) saveIdentities(ctx context.Context, target *targets.Target) error {
	var clusters v1alpha1.StorageClusterList
	if err := r.Client.List(ctx, &clusters); err != nil {
		return err
	}
	// A target that has been emptied is joined anew.
	files, versions := map[string][]byte{}, []string{r.object.Spec.URL, fmt.Sprint(target.Catalog.Joined(r.object.Status.Origin).Unix())}
	for _, cluster := range clusters.Items {
		stored, secret, err := identity.Read(ctx, r.Client, cluster.Name)
		// A cluster without a sound identity says so itself.
		if err == nil {
			files[cluster.Name] = secret.Data[driver.IdentityFile]
			versions = append(versions, fmt.Sprint(cluster.Name, " ", stored.ID, " ", stored.Epoch))
		}
	}
	status, sum := &r.object.Status, sha256.Sum256(fmt.Append(nil, slices.Sorted(slices.Values(versions))))
	digest := fmt.Sprintf("%x", sum[:6])
	if len(files) == 0 || digest == status.Identities {
		return r.Targets.Settle(ctx, r.job(), &status.Mover)
	}
	result, err := r.Targets.Run(ctx, target, &status.Mover, targets.Job{
		Name: r.job(), Step: "Saving the clusters' identities (" + digest + ")", Repository: catalog.Repository(status.Origin, identitiesRepository),
		Prepare: func(context.Context) (targets.Work, error) {
			return targets.Work{Order: order.Order{Identities: &order.Identities{Files: files}}}, nil
		},
	})
	if result == nil {
		return err
	}
	status.Identities = digest
	return targets.ErrRemoving
}

func (r targetReconciler) release(ctx context.Context) error {
	r.Targets.Close(r.object.Name)
	return r.Targets.Stop(ctx, r.job(), &r.object.Status.Mover)
}
