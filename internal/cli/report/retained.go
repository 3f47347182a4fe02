package report

import (
	"keelson.dev/keelson/api/v1alpha1"
)

// Retained is the data in a cluster that takes space and serves nobody, because its object or claim was deleted.
type Retained struct {
	// Count includes what Items leaves out.
	Count int            `json:"count"`
	Items []RetainedItem `json:"items"`
}

// RetainedItem names the object that would bring the data back, or the PersistentVolume that holds it.
type RetainedItem struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Store and BucketName are set for a Bucket, and Claim for a PersistentVolume.
	Store      string `json:"store,omitempty"`
	BucketName string `json:"bucketName,omitempty"`
	Claim      string `json:"claim,omitempty"`
	// Bytes is absent if the storage system cannot tell.
	Bytes *int64 `json:"bytes,omitempty"`
	// Advice says how to use the data again.
	Advice string `json:"advice"`
}

func (o *objects) retained(cluster *v1alpha1.StorageCluster) *Retained {
	var all Retained
	all.add(cluster.Status.Retained, "")
	for i := range o.stores.Items {
		if store := &o.stores.Items[i]; store.Spec.Cluster == cluster.Name {
			all.add(store.Status.Retained, store.Name)
		}
	}
	if all.add(cluster.Status.ReleasedVolumes, ""); all.Count == 0 {
		return nil
	}
	return &all
}

func (r *Retained) add(list *v1alpha1.Retained, store string) {
	if list == nil {
		return
	}
	r.Count += int(list.Count)
	for _, from := range list.Items {
		item := RetainedItem{Kind: from.Kind, Namespace: from.Namespace, Name: from.Name, Store: store, BucketName: from.BucketName, Claim: from.Claim}
		if from.Size != nil {
			item.Bytes = new(from.Size.Value())
		}
		switch {
		case item.Kind == "PersistentVolume":
			item.Advice = "remove its spec.claimRef.uid, and apply the claim " + item.Claim + " again"
		case store != "":
			item.Advice = "apply the Bucket again, with store: " + store + " and bucketName: " + item.BucketName
		default:
			item.Advice = "apply the " + item.Kind + " again"
		}
		r.Items = append(r.Items, item)
	}
}
