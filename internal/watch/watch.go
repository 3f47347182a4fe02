// Package watch says which changes in Kubernetes set off which reconciles. It holds the handlers and predicates that
// several controllers use.
package watch

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	runtimecontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/diskkeys"
	"keelson.dev/keelson/internal/identity"
	"keelson.dev/keelson/internal/index"
	"keelson.dev/keelson/kit"
)

// Workers is how many objects of a kind are reconciled at once. A reconcile mostly waits on the network, so there are
// many more than cores.
const Workers = 16

// Queue holds the reconciles that are due.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// NewController starts to build a controller.
func NewController(mgr manager.Manager) *builder.Builder {
	return builder.ControllerManagedBy(mgr).WithOptions(runtimecontroller.Options{MaxConcurrentReconciles: Workers})
}

// InCluster starts to build the controller of a kind that lives in a cluster, and so follows its state and identity.
func InCluster(mgr manager.Manager, list client.ObjectList) *builder.Builder {
	return NewController(mgr).
		Watches(&v1alpha1.StorageCluster{}, Indexed(mgr, list, index.Cluster, client.Object.GetName), builder.WithPredicates(clusterChanged)).
		Watches(&corev1.Secret{}, Indexed(mgr, list, index.Cluster, Label(v1alpha1.LabelCluster)), builder.WithPredicates(isIdentity))
}

// Request asks for a reconcile of an object that has no namespace.
func Request(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}
}

// Label returns a function that reads one label of an object.
func Label(key string) func(client.Object) string {
	return func(obj client.Object) string { return obj.GetLabels()[key] }
}

// Named enqueues the one object whose name follows from the changed object, unless that is empty.
func Named(name func(changed client.Object) string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
		if name(obj) == "" {
			return nil
		}
		return []reconcile.Request{Request(name(obj))}
	})
}

// Owner enqueues the owner of the changed object, if it is of this kind.
func Owner(kind string) handler.EventHandler {
	return Named(func(obj client.Object) string {
		if name, ok := strings.CutPrefix(obj.GetLabels()[v1alpha1.LabelOwner], kind+"."); ok {
			return name
		}
		return ""
	})
}

// All enqueues every object of a kind.
func All(mgr manager.Manager, empty client.ObjectList) handler.EventHandler {
	return Listed(mgr, empty, func(client.Object) client.ListOption { return &client.ListOptions{} })
}

// Indexed enqueues the objects that an index holds under a value of the changed object.
func Indexed(mgr manager.Manager, empty client.ObjectList, name string, value func(changed client.Object) string) handler.EventHandler {
	return Listed(mgr, empty, func(obj client.Object) client.ListOption { return client.MatchingFields{name: value(obj)} })
}

// Listed enqueues the objects of a list that the changed object narrows.
func Listed(mgr manager.Manager, empty client.ObjectList, narrow func(changed client.Object) client.ListOption) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, obj client.Object) (requests []reconcile.Request) {
		list := empty.DeepCopyObject().(client.ObjectList)
		err := mgr.GetClient().List(ctx, list, narrow(obj), client.UnsafeDisableDeepCopy)
		if err == nil {
			err = meta.EachListItem(list, func(item runtime.Object) error {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(item.(client.Object))})
				return nil
			})
		}
		if err != nil {
			log.FromContext(ctx).Error(err, "Listing the objects that a change concerns")
		}
		return requests
	})
}

// Updates lets every creation and deletion through, and the updates that matter.
func Updates[T client.Object](matters func(was, now T) bool) predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return matters(e.ObjectOld.(T), e.ObjectNew.(T)) }}
}

var (
	// OnlyDeletions leaves out creations and updates.
	OnlyDeletions = builder.WithPredicates(predicate.Funcs{
		CreateFunc: func(event.CreateEvent) bool { return false },
		UpdateFunc: func(event.UpdateEvent) bool { return false },
	})
	// NotCreations leaves out the creation of what a reconcile has just made.
	NotCreations = builder.WithPredicates(predicate.Funcs{CreateFunc: func(event.CreateEvent) bool { return false }})
	// NotOwnWrites spares the kinds that come in thousands a second reconcile for each write of the first.
	NotOwnWrites = builder.WithPredicates(Updates(func(was, now client.Object) bool {
		return was.GetGeneration() != now.GetGeneration() || !maps.Equal(was.GetAnnotations(), now.GetAnnotations()) ||
			len(now.GetFinalizers()) < len(was.GetFinalizers())
	}))
	// AgentChanges leaves out an agent's reports of I/O, which come every few seconds.
	AgentChanges = builder.WithPredicates(Updates(func(was, now *v1alpha1.NodeAgent) bool {
		status := now.Status
		status.IO = was.Status.IO
		return was.Generation != now.Generation || !maps.Equal(was.Annotations, now.Annotations) || !equality.Semantic.DeepEqual(was.Status, status)
	}))
	// NodeChanges leaves out a kubelet's heartbeats, which are no change once the cache has trimmed the Node.
	NodeChanges = builder.WithPredicates(Updates(func(was, now *corev1.Node) bool {
		same := equality.Semantic.DeepEqual
		return !same(was.Labels, now.Labels) || !same(was.Spec, now.Spec) || !same(was.Status, now.Status)
	}))
)

// clusterChanged lets through the changes of a cluster that can matter to what lives in it.
var clusterChanged = Updates(func(was, now *v1alpha1.StorageCluster) bool {
	flipped := slices.ContainsFunc(now.Status.Conditions, func(c metav1.Condition) bool {
		return kit.Condition(was, c.Type).Status != c.Status
	})
	return flipped || was.Generation != now.Generation || was.Status.Health != now.Status.Health ||
		!slices.Equal(was.Status.Daemons, now.Status.Daemons)
})

// isIdentity lets through the Secret of a cluster's identity, which holds the driver's state, and that of its disk keys.
var isIdentity = predicate.NewPredicateFuncs(func(obj client.Object) bool {
	cluster := obj.GetLabels()[v1alpha1.LabelCluster]
	return obj.GetName() == identity.Secret(cluster).Name || obj.GetName() == diskkeys.Secret(cluster).Name
})
