package sites

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
)

// NewKey returns a ClientKey for the other site. Each has a name of its own, by which the sessions of an old one are found.
func NewKey(cluster string) *v1alpha1.ClientKey {
	name := "peer-" + rand.String(8)
	return &v1alpha1.ClientKey{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.ClientKeySpec{
		Cluster: cluster, Peer: true, Secret: v1alpha1.SecretName{Namespace: v1alpha1.Namespace, Name: name + ".key"},
	}}
}

// Keys returns those that a cluster has given to another site, and has not revoked.
func Keys(ctx context.Context, api client.Reader, cluster string) ([]v1alpha1.ClientKey, error) {
	var keys v1alpha1.ClientKeyList
	err := api.List(ctx, &keys)
	return slices.DeleteFunc(keys.Items, func(k v1alpha1.ClientKey) bool {
		return !k.Spec.Peer || k.Spec.Cluster != cluster || k.DeletionTimestamp != nil
	}), err
}
