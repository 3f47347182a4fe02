package rook

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// keeper is an object of Flux's or Argo CD's that applies others again and again.
type keeper struct {
	kind            schema.GroupKind
	namespace, name string
}

var (
	fluxKinds = []schema.GroupKind{{Group: "kustomize.toolkit.fluxcd.io", Kind: "Kustomization"}, {Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}}
	argoKind  = schema.GroupKind{Group: "argoproj.io", Kind: "Application"}
)

func (k keeper) String() string {
	tool := "Flux's"
	if k.kind == argoKind {
		tool = "Argo CD's"
	}
	return fmt.Sprintf("%s %s %s", tool, k.kind.Kind, strings.TrimPrefix(k.namespace+"/"+k.name, "/"))
}

// keeperOf goes by the marks that the tools leave. Argo CD's older mark is a label that Helm sets too, so it is only a guess.
func keeperOf(object metav1.Object) (k keeper, certain bool) {
	labels := object.GetLabels()
	for _, kind := range fluxKinds {
		if name := labels[kind.Group+"/name"]; name != "" {
			return keeper{kind, labels[kind.Group+"/namespace"], name}, true
		}
	}
	tracked, _, _ := strings.Cut(object.GetAnnotations()["argocd.argoproj.io/tracking-id"], ":")
	tracked = cmp.Or(tracked, labels["argocd.argoproj.io/instance"])
	name := cmp.Or(tracked, labels["app.kubernetes.io/instance"])
	// An Application outside Argo CD's own namespace is written NAMESPACE_NAME.
	return keeper{kind: argoKind, name: name[strings.LastIndexByte(name, '_')+1:]}, tracked != ""
}

// keepers holds Flux's and Argo CD's objects, and whether each is applying changes by itself.
type keepers map[keeper]bool

func readKeepers(ctx context.Context, api client.Client) (keepers, error) {
	all := keepers{}
	for _, kind := range append(fluxKinds, argoKind) {
		mapping, err := api.RESTMapper().RESTMapping(kind)
		if meta.IsNoMatchError(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(mapping.GroupVersionKind)
		if err := api.List(ctx, list); err != nil {
			return nil, err
		}
		for i, item := range list.Items {
			if kind != argoKind {
				all[keeper{kind, item.GetNamespace(), item.GetName()}] = !flag(&list.Items[i], "spec", "suspend")
				continue
			}
			_, automated, _ := unstructured.NestedMap(item.Object, "spec", "syncPolicy", "automated")
			enabled, said, _ := unstructured.NestedBool(item.Object, "spec", "syncPolicy", "automated", "enabled")
			all[keeper{kind: kind, name: item.GetName()}] = automated && (enabled || !said)
		}
	}
	return all, nil
}

// obstacleOf says what would undo a change to an object, or nothing. A keeper that cannot be found may run elsewhere.
func (all keepers) obstacleOf(object metav1.Object) string {
	k, certain := keeperOf(object)
	switch active, found := all[k]; {
	case active && k.kind == argoKind:
		return fmt.Sprintf("%s would undo the takeover. Turn off its automatic sync, and take Rook out of it afterwards", k)
	case active:
		return fmt.Sprintf("%s would undo the takeover. Suspend it, and take Rook out of it afterwards", k)
	case certain && !found:
		return fmt.Sprintf("%s keeps Rook's objects from somewhere else. Stop it, and then remove its labels and annotations from them", k)
	}
	return ""
}
