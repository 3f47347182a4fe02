package report

import (
	"cmp"
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

// Sites is how well another site keeps up with this one, or this one with it.
type Sites struct {
	// Now is the API server's time.
	Now     time.Time `json:"now"`
	Peers   []Peer    `json:"peers"`
	Mirrors []Mirror  `json:"mirrors"`
	Stores  []Replica `json:"replicatedStores"`
}

// Replica is the state of a replicated ObjectStore.
type Replica struct {
	Name string `json:"name"`
	Peer string `json:"peer"`
	// LastSync is the time up to which it has the other site's writes. It is absent until it has once had them all.
	LastSync *time.Time `json:"lastSync,omitempty"`
}

// Peer is the state of the link to another site.
type Peer struct {
	Name    string `json:"name"`
	Cluster string `json:"cluster"`
	Ready   bool   `json:"ready"`
	Message string `json:"message,omitempty"`
}

// Mirror is the state of one Mirror.
type Mirror struct {
	Namespace string               `json:"namespace"`
	Name      string               `json:"name"`
	Peer      string               `json:"peer"`
	State     v1alpha1.MirrorState `json:"state,omitempty"`
	Ready     bool                 `json:"ready"`
	Message   string               `json:"message,omitempty"`
	Volumes   int                  `json:"volumes"`
	// LastSync is absent until the secondary has a copy of each volume.
	LastSync *time.Time `json:"lastSync,omitempty"`
	// Lag says which volumes are later than the interval allows.
	Lag string `json:"lag,omitempty"`
}

type siteObjects struct {
	peers   v1alpha1.PeerList
	mirrors v1alpha1.MirrorList
}

func (o *siteObjects) read(ctx context.Context, api client.Reader) error {
	return cmp.Or(listIfAllowed(ctx, api, &o.peers), listIfAllowed(ctx, api, &o.mirrors))
}

func (o *siteObjects) report(stores []v1alpha1.ObjectStore, now time.Time) *Sites {
	if len(o.peers.Items)+len(o.mirrors.Items) == 0 {
		return nil
	}
	s := &Sites{Now: now, Peers: []Peer{}, Mirrors: []Mirror{}, Stores: []Replica{}}
	for _, store := range stores {
		if store.Spec.Replication != nil {
			replica := Replica{Name: store.Name, Peer: store.Spec.Replication.Peer}
			if status := store.Status.Replication; status != nil && status.LastSync != nil {
				replica.LastSync = &status.LastSync.Time
			}
			s.Stores = append(s.Stores, replica)
		}
	}
	for _, p := range o.peers.Items {
		s.Peers = append(s.Peers, Peer{
			Name: p.Name, Cluster: p.Spec.Cluster, Ready: kit.IsTrue(&p, v1alpha1.ConditionReady), Message: kit.Condition(&p, v1alpha1.ConditionReady).Message,
		})
	}
	for _, from := range o.mirrors.Items {
		m := Mirror{
			Namespace: from.Namespace, Name: from.Name, Peer: from.Spec.Peer, State: from.Status.State, Volumes: len(from.Status.Volumes),
			Ready: kit.IsTrue(&from, v1alpha1.ConditionReady), Message: kit.Condition(&from, v1alpha1.ConditionReady).Message,
			Lag: kit.Condition(&from, v1alpha1.ConditionDegraded).Message,
		}
		if at := from.Status.LastSync; at != nil {
			m.LastSync = &at.Time
		}
		s.Mirrors = append(s.Mirrors, m)
	}
	return s
}

func (o *siteObjects) findings() (found []Finding) {
	for i := range o.peers.Items {
		found = append(found, findings("Peer", &o.peers.Items[i])...)
	}
	for _, m := range o.mirrors.Items {
		for _, f := range findings("Mirror", &m) {
			f.Name = m.Namespace + "/" + m.Name
			found = append(found, f)
		}
	}
	return found
}
