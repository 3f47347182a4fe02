// Package rook takes a running cluster over from Rook, without moving its data.
//
// It surveys Rook's objects and Ceph, and decides on a Proposal, which is all that a check does. A takeover stores that Proposal,
// and then takes steps that can each be repeated, so running it again goes on from wherever it stopped. The operator starts
// a daemon when its name leaves the StorageCluster's annotation keelson.dev/withheld, and stops it when the name returns.
//
// Every daemon keeps its name, its key and its data, and a monitor its address too. Only the monitors' stores are copied,
// after which Rook's are out of date. So the first monitor is the point of no return.
package rook

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/takeover/live"
)

// Takeover is that of the cluster in one namespace.
type Takeover struct {
	API       client.Client
	Ceph      live.Ceph
	Wait      live.Waiter
	Namespace string
	// Domain is that of Kubernetes' Services, usually cluster.local.
	Domain string
	// AllowDowntime replaces a daemon even if Ceph cannot do without it.
	AllowDowntime bool
}

// Record is a takeover that has begun.
type Record struct {
	*Proposal
	Operator      client.ObjectKey `json:"operator"`
	AllowDowntime bool             `json:"allowDowntime,omitempty"`
	// Committed is true from the point of no return, and Finished once Rook's objects have gone.
	Committed bool `json:"committed,omitempty"`
	Finished  bool `json:"finished,omitempty"`
	// Returning is true once the way back has been taken.
	Returning bool `json:"returning,omitempty"`
	// These are Rook's objects as they were, without the bucket claims. They are kept for a person to read.
	SavedResources []unstructured.Unstructured `json:"savedResources"`
	SavedClasses   []storagev1.StorageClass    `json:"savedClasses"`
}

// recordFile is the entry of the record's Secret, whose name carries the version of its JSON.
const recordFile = "record.json.gz"

func (t *Takeover) recordSecret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: "takeover-v1." + t.Namespace}}
}

// Check decides what a takeover would do. It writes nothing.
func (t *Takeover) Check(ctx context.Context) (*Record, error) {
	s, err := t.survey(ctx)
	if err != nil {
		return nil, err
	}
	record := &Record{Proposal: decide(ctx, s, t.AllowDowntime), AllowDowntime: t.AllowDowntime, SavedClasses: append(s.classesOf("rbd"), s.classesOf("cephfs")...)}
	for _, r := range s.resources {
		if r.GroupVersionKind().Group == rookGroup {
			r.SetManagedFields(nil)
			record.SavedResources = append(record.SavedResources, r)
		}
	}
	if len(s.operators) > 0 {
		record.Operator = client.ObjectKeyFromObject(&s.operators[0])
	}
	return record, nil
}

// Load returns nil if no takeover has begun.
func (t *Takeover) Load(ctx context.Context) (*Record, error) {
	secret, record := t.recordSecret(), &Record{}
	if err := t.API.Get(ctx, client.ObjectKeyFromObject(secret), secret); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	text, err := gzip.NewReader(bytes.NewReader(secret.Data[recordFile]))
	if err == nil {
		err = json.NewDecoder(text).Decode(record)
	}
	if err != nil || record.Proposal == nil || record.Cluster == nil {
		return nil, fmt.Errorf("the Secret %s, with the record of the takeover, is damaged", secret.Name)
	}
	return record, nil
}

func (t *Takeover) store(ctx context.Context, record *Record) error {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if err := errors.Join(json.NewEncoder(packer).Encode(record), packer.Close()); err != nil {
		return err
	}
	secret := t.recordSecret()
	_, err := controllerutil.CreateOrUpdate(ctx, t.API, secret, func() error {
		secret.Data = map[string][]byte{recordFile: packed.Bytes()}
		return nil
	})
	return err
}

func step(title string, run func(context.Context) error) live.Step {
	return live.Step{Title: title, Run: run}
}

// Reversible lists the steps up to the point of no return.
func (t *Takeover) Reversible(r *Record) []live.Step {
	steps := []live.Step{
		step("Saving Rook's objects", func(ctx context.Context) error { return t.store(ctx, r) }),
		step("Stopping Rook's operator", func(ctx context.Context) error { return t.stop(ctx, r.Operator) }),
		step("Making Rook's objects safe to delete", t.disarmAll),
		step("Making Keelson's objects", func(ctx context.Context) error { return t.makeObjects(ctx, r) }),
	}
	return append(steps, t.replacements(r, false)...)
}

func (t *Takeover) replacements(r *Record, monitors bool) (steps []live.Step) {
	for _, d := range r.daemons(monitors) {
		steps = append(steps, step("Replacing "+d.String(), func(ctx context.Context) error { return t.replace(ctx, r, d) }))
	}
	return steps
}

// Final lists the steps from the point of no return on.
func (t *Takeover) Final(r *Record) []live.Step {
	commit := step("Passing the point of no return", func(ctx context.Context) error {
		r.Committed = true
		return t.store(ctx, r)
	})
	return append(slices.Concat([]live.Step{commit}, t.replacements(r, true), t.revocations(r)),
		step("Removing Rook's objects", func(ctx context.Context) error { return t.removeRook(ctx, r) }),
		step("Replacing the StorageClasses", func(ctx context.Context) error { return t.replaceClasses(ctx, r) }),
		step("Handing the cluster to Keelson's operator", func(ctx context.Context) error { return t.finish(ctx, r) }))
}

// Back lists the steps that undo Reversible.
func (t *Takeover) Back(r *Record) []live.Step {
	steps := []live.Step{step("Checking that Keelson has made no volume", func(ctx context.Context) error {
		if err := t.checkUnused(ctx, r); err != nil {
			return err
		}
		r.Returning = true
		return cmp.Or(t.store(ctx, r), t.labeller(r).Stop(ctx))
	})}
	for _, d := range slices.Backward(r.daemons(false)) {
		steps = append(steps, step("Giving back "+d.String(), func(ctx context.Context) error { return t.giveBack(ctx, r, d) }))
	}
	return append(steps,
		step("Removing Keelson's objects", func(ctx context.Context) error { return t.removeKeelson(ctx, r) }),
		step("Restoring Rook's objects", t.rearmAll),
		step("Starting Rook's operator", func(ctx context.Context) error { return t.restart(ctx, r.Operator) }),
		step("Removing the record", func(ctx context.Context) error { return t.API.Delete(ctx, t.recordSecret()) }))
}
