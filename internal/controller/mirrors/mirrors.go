// Package mirrors reconciles Peers and Mirrors.
//
// A Peer's reconcile keeps the connection to the other site, and runs the daemon that receives block volumes (peer.go). A
// Mirror's reads both sites' ledgers, lets package sites decide the next state, and then does that state's work:
//
//	Primary, Demoting    select the claims (select.go), and offer a new state of each volume (send.go)
//	Secondary            note what has arrived, and copy the file volumes (receive.go)
//	Promoting            make the copies usable, and reserve them for their claims (promote.go)
//	Resyncing            put this site's writes in the trash (resync.go)
//
// The storage system copies block volumes itself. A file volume is copied by a job, from a snapshot on the other site (files.go).
// Buckets are copied by their stores (buckets.go), except while both sites may be written (apart.go).
package mirrors

import (
	"context"
	"errors"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/program"
	"keelson.dev/keelson/internal/sites"
	"keelson.dev/keelson/internal/watch"
	"keelson.dev/keelson/kit"
)

// Volumes is what Mirrors need of the CSI controller service.
type Volumes interface {
	View(ctx context.Context, view, source handle.Handle) (mover.Volume, error)
	Scratch(ctx context.Context, h handle.Handle, size int64) (mover.Volume, error)
	Erase(ctx context.Context, h handle.Handle) error
}

// Jobs is a mover.Runner.
type Jobs interface {
	Start(ctx context.Context, job mover.Job) error
	State(ctx context.Context, name string) (mover.State, error)
	Remove(ctx context.Context, name string) (gone bool, _ error)
	Active(ctx context.Context) ([]map[string]string, error)
}

// StoreOpener reaches the buckets of an ObjectStore.
type StoreOpener func(ctx context.Context, name string) (*v1alpha1.ObjectStore, driver.Buckets, error)

type controller struct {
	*program.Env
	volumes   Volumes
	jobs      Jobs
	openStore StoreOpener
	// links holds a link for the name of each Peer that has been reconciled.
	links sync.Map
	// starting is held from counting the jobs until another has been started.
	starting sync.Mutex
}

// link is the way to the other site.
type link struct {
	driver.Remote
	// down says why it did not answer just now. Asking again would hold up each Mirror for as long.
	down error
}

// Setup adds the two controllers to the manager.
func Setup(mgr manager.Manager, env *program.Env, volumes Volumes, jobs Jobs, openStore StoreOpener) error {
	c := &controller{Env: env, volumes: volumes, jobs: jobs, openStore: openStore}
	peers := &v1alpha1.PeerList{}
	return errors.Join(
		watch.InCluster(mgr, peers).For(&v1alpha1.Peer{}, watch.NotOwnWrites).
			Watches(&appsv1.Deployment{}, watch.Owner(owned.KindPeer)).
			Watches(&v1alpha1.Mirror{}, watch.Named(func(m client.Object) string { return m.(*v1alpha1.Mirror).Spec.Peer }),
				builder.WithPredicates(watch.Updates(sites.VolumesDiffer))).
			Complete(&kit.Loop[*v1alpha1.Peer, peerReconciler]{
				// Nothing tells of a change on the other site, or in a Secret that is not Keelson's.
				Client: c.Client, Events: c.Events, Watchdog: c.Watchdog, Resync: 5 * time.Second,
				New:       func() *v1alpha1.Peer { return &v1alpha1.Peer{} },
				Begin:     func(peer *v1alpha1.Peer) peerReconciler { return peerReconciler{c, peer, owned.Of(peer)} },
				Run:       peerReconciler.reconcile,
				Finalizer: v1alpha1.Finalizer,
				Cleanup: []kit.Step[peerReconciler]{
					{Name: "revoke the other site's keys", Run: peerReconciler.revoke},
					{Name: "stop the receiver", Run: peerReconciler.release},
				},
			}),
		watch.NewController(mgr).For(&v1alpha1.Mirror{}, watch.NotOwnWrites).
			Complete(&kit.Loop[*v1alpha1.Mirror, *reconciler]{
				// A state of each of hundreds of volumes is taken within one reconcile.
				Client: c.Client, Events: c.Events, Watchdog: c.Watchdog, Resync: 3 * time.Second, PerObject: 100 * time.Millisecond, Deadline: 5 * time.Minute,
				New:       func() *v1alpha1.Mirror { return &v1alpha1.Mirror{} },
				Begin:     func(m *v1alpha1.Mirror) *reconciler { return &reconciler{controller: c, mirror: m} },
				Run:       (*reconciler).reconcile,
				Finalizer: v1alpha1.Finalizer,
				InUse:     (*reconciler).checkDeletion,
				Cleanup:   []kit.Step[*reconciler]{{Name: "end the mirroring", Run: (*reconciler).end}},
			}),
	)
}
