package targets

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
)

// ledger says from which Backup each of a namespace's claims was filled. Claims are provisioned one by one, perhaps hours apart
// and by different operator processes, so it is kept in a ConfigMap.
type ledger struct {
	// entries and claims are by the claim's name. claims leaves out those that are being deleted.
	entries map[string]entry
	claims  map[string]*corev1.PersistentVolumeClaim
	stored  *corev1.ConfigMap
}

// entry is the answer that one claim has had. ID and Backup are empty if it was to start empty.
type entry struct {
	Claim   types.UID `json:"claim"`
	Request Request   `json:"request"`
	ID      string    `json:"id,omitempty"`
	Backup  string    `json:"backup,omitempty"`
}

// hasChosen reports whether an entry is about the present claim of its name. Until a claim has a volume, it can ask anew.
func (l ledger) hasChosen(name string) bool {
	claim, e := l.claims[name], l.entries[name]
	return claim != nil && e.Claim == claim.UID && (claim.Spec.VolumeName != "" || e.Request == RequestOfClaim(claim))
}

// chosen returns the IDs of the Backups from which the present claims are filled.
func (l ledger) chosen() (ids []string) {
	for name, e := range l.entries {
		if e.ID != "" && l.hasChosen(name) && !slices.Contains(ids, e.ID) {
			ids = append(ids, e.ID)
		}
	}
	return ids
}

// enter takes nil for a claim that starts empty. The entry of a deleted claim stays while others are left from the same restore,
// since it shows that they have been in use.
func (l ledger) enter(claim *corev1.PersistentVolumeClaim, request Request, found *Found) {
	e, chosen := entry{Claim: claim.UID, Request: request}, l.chosen()
	if found != nil {
		e.ID, e.Backup = found.point.ID, found.Backup
		if others := takenWith(found.point, claim.Name); !slices.ContainsFunc(others, l.hasChosen) {
			// This claim begins a new restore of them all.
			maps.DeleteFunc(l.entries, func(name string, _ entry) bool { return slices.Contains(others, name) })
		}
	}
	maps.DeleteFunc(l.entries, func(name string, old entry) bool { return !l.hasChosen(name) && !slices.Contains(chosen, old.ID) })
	l.entries[claim.Name] = e
}

// ChosenIn returns the IDs of the Backups from which a namespace's claims are being filled, or have been.
func (t *Targets) ChosenIn(ctx context.Context, namespace string) ([]string, error) {
	l, err := t.readLedger(ctx, namespace)
	return l.chosen(), err
}

func (t *Targets) readLedger(ctx context.Context, namespace string) (ledger, error) {
	l := ledger{entries: map[string]entry{}, claims: map[string]*corev1.PersistentVolumeClaim{}, stored: &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: "filled-v1." + namespace},
	}}
	var claims corev1.PersistentVolumeClaimList
	err := t.Reader.Get(ctx, client.ObjectKeyFromObject(l.stored), l.stored)
	if err := cmp.Or(client.IgnoreNotFound(err), t.Reader.List(ctx, &claims, client.InNamespace(namespace))); err != nil {
		return l, err
	}
	for _, claim := range claims.Items {
		if claim.DeletionTimestamp == nil {
			l.claims[claim.Name] = &claim
		}
	}
	for name, text := range l.stored.Data {
		var e entry
		if err := json.Unmarshal([]byte(text), &e); err != nil {
			return l, fmt.Errorf("reading the entry %s of the ConfigMap %s: %w", name, client.ObjectKeyFromObject(l.stored), err)
		}
		l.entries[name] = e
	}
	return l, nil
}

// writeLedger leaves it to Kubernetes to delete the ConfigMap with the namespace that it is about.
func (t *Targets) writeLedger(ctx context.Context, namespace string, l ledger) error {
	owner := &corev1.Namespace{}
	if err := t.Client.Get(ctx, client.ObjectKey{Name: namespace}, owner); err != nil {
		return err
	}
	l.stored.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: owner.Name, UID: owner.UID}}
	l.stored.Labels, l.stored.Data = map[string]string{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy}, map[string]string{}
	for name, e := range l.entries {
		text, _ := json.Marshal(e) // It is plain data, which always encodes.
		l.stored.Data[name] = string(text)
	}
	if l.stored.ResourceVersion == "" {
		return t.Client.Create(ctx, l.stored)
	}
	return t.Client.Update(ctx, l.stored)
}
