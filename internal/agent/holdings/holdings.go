// Package holdings is the agent's controller: it reports what its node holds of each cluster, reserves
// directories, hands over an identity when asked, and drops attachments that have been fenced.
package holdings

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/internal/agent/podvolumes"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/kit"
)

// Reporter keeps its node's NodeAgent.
type Reporter struct {
	// Client reads from caches of every StorageCluster, and of this node's NodeAgent, StorageNodes and Disks.
	Client client.Client
	// Reader is uncached.
	Reader   client.Reader
	Events   events.EventRecorder
	Watchdog *kit.Watchdog

	Node *corev1.Node
	// Root is where the node's files are seen.
	Root string
	// Volumes finds the volumes of the node's claim sets.
	Volumes podvolumes.Finder
	Drivers map[string]driver.NodeDriver
	Clients []v1alpha1.VolumeClient
	// Labels returns the labels on the node's disks, and false until all have been read.
	Labels func() ([]blockdev.Label, bool)
	// Logins lists the users as which a cluster's volumes are mounted, and what uses a mount that has no login.
	Logins func(cluster string) (logins, unauthenticated []string, err error)
	// Release ends the client of an attachment, if there is one.
	Release func(ctx context.Context, attachment string) error
}

type reconciliation struct {
	*Reporter
	agent *v1alpha1.NodeAgent
}

// Setup adds the controller to the manager.
func (r *Reporter) Setup(mgr manager.Manager) error {
	loop := &kit.Loop[*v1alpha1.NodeAgent, *reconciliation]{
		Client: r.Client, Events: r.Events, Watchdog: r.Watchdog, Resync: 10 * time.Second,
		New:   func() *v1alpha1.NodeAgent { return &v1alpha1.NodeAgent{} },
		Begin: func(agent *v1alpha1.NodeAgent) *reconciliation { return &reconciliation{Reporter: r, agent: agent} },
		Steps: []kit.Step[*reconciliation]{
			{Name: "release fenced attachments", Run: (*reconciliation).releaseFenced, Advisory: true},
			{Name: "report", Run: (*reconciliation).report},
			{Name: "hand over identities", Run: (*reconciliation).handOver, Advisory: true},
		},
		Summary: (*reconciliation).summary,
	}
	self := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: r.Node.Name}}}
	})
	start := make(chan event.GenericEvent, 1)
	start <- event.GenericEvent{Object: r.Node}
	return builder.ControllerManagedBy(mgr).For(&v1alpha1.NodeAgent{}).
		Watches(&v1alpha1.StorageCluster{}, self, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&v1alpha1.StorageNode{}, self).
		Watches(&v1alpha1.Disk{}, self).
		WatchesRawSource(source.Channel(start, self)).
		Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			if err := r.register(ctx); err != nil {
				return reconcile.Result{}, err
			}
			return loop.Reconcile(ctx, req)
		}))
}

func (r *Reporter) register(ctx context.Context) error {
	err := r.Client.Get(ctx, client.ObjectKey{Name: r.Node.Name}, &v1alpha1.NodeAgent{})
	if !apierrors.IsNotFound(err) {
		return err
	}
	meta, err := owned.NodeMeta(ctx, r.Reader, r.Node.Name, r.Node.Name)
	if err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(r.Client.Create(ctx, &v1alpha1.NodeAgent{ObjectMeta: meta}))
}

func (p *reconciliation) releaseFenced(ctx context.Context) error {
	var released []string
	var errs []error
	for _, fence := range p.agent.Spec.Fences {
		if !slices.Contains(p.agent.Status.Released, fence.Attachment) {
			if err := p.Release(ctx, fence.Attachment); err != nil {
				errs = append(errs, err)
				continue
			}
		}
		released = append(released, fence.Attachment)
	}
	p.agent.Status.Released = released
	return errors.Join(errs...)
}

func (p *reconciliation) summary() string {
	text := "The agent is running"
	for _, c := range p.Clients {
		if c.Type == v1alpha1.NoClient {
			text += fmt.Sprintf("; %s %s volumes cannot be mounted", c.Driver, c.Kind)
		} else {
			text += fmt.Sprintf("; %s %s volumes use the %s client", c.Driver, c.Kind, c.Type)
		}
	}
	return text
}
