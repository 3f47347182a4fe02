package controller

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

const ownerCluster = "cluster"

// owner is the object that another was made for. Labels record it, not owner references: with those,
// foreground deletion would remove daemons and keys while a finalizer still protects their owner.
type owner struct {
	kind, name, cluster string
}

func clusterOwner(name string) owner { return owner{kind: ownerCluster, name: name, cluster: name} }

func (o owner) String() string { return o.kind + "." + o.name }

func (o owner) labels() map[string]string {
	return map[string]string{
		v1alpha1.LabelManagedBy: v1alpha1.ManagedBy,
		v1alpha1.LabelCluster:   o.cluster,
		v1alpha1.LabelOwner:     o.String(),
	}
}

// meta names an object in Keelson's namespace.
func (o owner) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: name, Labels: o.labels()}
}

// enqueueOwner enqueues the owner of the changed object, if it is of this kind.
func enqueueOwner(kind string) handler.EventHandler {
	return enqueueNamed(func(obj client.Object) string {
		name, ok := strings.CutPrefix(obj.GetLabels()[v1alpha1.LabelOwner], kind+".")
		if !ok {
			return ""
		}
		return name
	})
}

// findOrCreate returns the live object, which it creates if there is none. It refuses one that was
// not made for want's owner.
func findOrCreate[T client.Object](ctx context.Context, env *Env, want T) (live T, created bool, err error) {
	kind := reflect.TypeOf(want).Elem()
	live = reflect.New(kind).Interface().(T)
	key := client.ObjectKeyFromObject(want)
	err = env.Client.Get(ctx, key, live)
	if apierrors.IsNotFound(err) {
		made := want.DeepCopyObject().(T)
		if err = env.Client.Create(ctx, made); err == nil {
			return made, true, nil
		}
		if apierrors.IsAlreadyExists(err) {
			// The cache is behind, or leaves the object out because it is not Keelson's.
			err = env.Reader.Get(ctx, key, live)
		}
	}
	if err != nil {
		return live, false, explainRefusal(kind.Name(), key.Name, err)
	}
	have := live.GetLabels()[v1alpha1.LabelOwner]
	if have != want.GetLabels()[v1alpha1.LabelOwner] {
		maker := "Keelson did not make it"
		if have != "" {
			maker = "it belongs to " + strings.Replace(have, ".", " ", 1)
		}
		return live, false, kit.Stalled("NameTaken", "%s %s already exists and %s. Choose another name, or delete it", kind.Name(), key.Name, maker)
	}
	return live, false, nil
}

func explainRefusal(kind, name string, err error) error {
	if apierrors.IsInvalid(err) {
		return kit.Stalled("InvalidSpec", "Kubernetes refuses %s %s; correct the spec: %v", kind, name, err)
	}
	return fmt.Errorf("%s %s: %w", kind, name, err)
}

// ensure creates want, or lets edit bring the live object in line and writes it if that changed it.
func ensure[T client.Object](ctx context.Context, env *Env, want T, edit func(live T)) error {
	live, created, err := findOrCreate(ctx, env, want)
	if err != nil || created {
		return err
	}
	return update(ctx, env, live, func() {
		maps.Copy(live.GetLabels(), want.GetLabels())
		edit(live)
	})
}

// update writes what edit changes, unless the object has changed since it was read.
func update(ctx context.Context, env *Env, live client.Object, edit func()) error {
	before := live.DeepCopyObject().(client.Object)
	edit()
	// The first is many times quicker over a Secret's bytes.
	if reflect.DeepEqual(before, live) || equality.Semantic.DeepEqual(before, live) {
		return nil
	}
	if err := env.Client.Update(ctx, live); err != nil {
		return explainRefusal(reflect.TypeOf(live).Elem().Name(), live.GetName(), err)
	}
	return nil
}

func ensureSecret(ctx context.Context, env *Env, meta metav1.ObjectMeta, data map[string][]byte) error {
	return ensure(ctx, env, &corev1.Secret{ObjectMeta: meta, Data: data}, func(live *corev1.Secret) { live.Data = data })
}

// deleteListed deletes the objects that the options select, except those that keep spares.
func deleteListed(ctx context.Context, env *Env, list client.ObjectList, keep func(client.Object) bool, options ...client.ListOption) error {
	if err := env.Client.List(ctx, list, options...); err != nil {
		return err
	}
	return meta.EachListItem(list, func(item runtime.Object) error {
		obj := item.(client.Object)
		if obj.GetDeletionTimestamp() != nil || (keep != nil && keep(obj)) {
			return nil
		}
		uid := obj.GetUID()
		return client.IgnoreNotFound(env.Client.Delete(ctx, obj, client.Preconditions{UID: &uid}))
	})
}

// madeFor selects what was made for an owner.
func madeFor(o owner) client.ListOption { return client.MatchingLabels(o.labels()) }
