// Package claimsets keeps a cluster's storage on another driver's volumes, for nodes that come and go.
//
// A claim set is the PersistentVolumeClaims of one node: one for the cluster's state, which holds a monitor's store and the
// identity, and some for data. A node has at most one set, and a set moves only as a whole, so two copies never share a node.
// A holder pod keeps the volumes attached. The node's agent then treats them as that node's dataDir and disks, and everything
// else works as it does with those.
//
// The claims have no owner, and are all that is stored: the node of a set is an annotation on its state claim.
package claimsets

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/topology"
)

// annotationPlace holds a place, as JSON.
const annotationPlace = "keelson.dev/claim-set-v1"

// place is where a set is.
type place struct {
	Node string `json:"node,omitempty"`
	Zone string `json:"zone,omitempty"`
	// Entry identifies the entry of spec.storage that the set was last under, by the nodes that this selects.
	Entry string `json:"entry,omitempty"`
	// Retired is true once the set's node has been removed from the cluster. The set is then never attached again.
	Retired bool `json:"retired,omitempty"`
}

// Set is one claim set.
type Set struct {
	Name string
	place
	number int
	// state is nil if that claim is missing. data is keyed by the claims' indexes.
	state *corev1.PersistentVolumeClaim
	data  map[int32]*corev1.PersistentVolumeClaim
	// reach has the terms that the set's volumes ask of a node.
	reach []*corev1.NodeSelector
}

func setName(cluster string, number int) string { return cluster + "-set" + strconv.Itoa(number) }

var claimName = regexp.MustCompile(`^-set(0|[1-9]\d{0,4})-(?:state|data-(0|[1-9]\d?))$`)

// List asks the API server for the claims, so that no decision is made from a cache that is behind. It reads their volumes from
// the cache.
func List(ctx context.Context, server, cache client.Reader, cluster string) ([]Set, error) {
	var claims corev1.PersistentVolumeClaimList
	if err := server.List(ctx, &claims, client.InNamespace(v1alpha1.Namespace), client.MatchingLabels{v1alpha1.LabelCluster: cluster}); err != nil {
		return nil, err
	}
	sets := map[int]*Set{}
	for i := range claims.Items {
		claim := &claims.Items[i]
		parts := claimName.FindStringSubmatch(strings.TrimPrefix(claim.Name, cluster))
		if parts == nil {
			continue
		}
		// The expression has admitted only small numbers.
		number, _ := strconv.Atoi(parts[1])
		index, _ := strconv.ParseInt(parts[2], 10, 32)
		set := cmp.Or(sets[number], &Set{Name: setName(cluster, number), number: number, data: map[int32]*corev1.PersistentVolumeClaim{}})
		if sets[number] = set; parts[2] != "" {
			set.data[int32(index)] = claim
		} else if set.state = claim; json.Unmarshal([]byte(claim.Annotations[annotationPlace]), &set.place) != nil {
			// It has been restored by hand, and is placed anew.
			set.place = place{}
		}
		if claim.Spec.VolumeName == "" {
			continue
		}
		volume := &corev1.PersistentVolume{}
		if err := cache.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, volume); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
			set.reach = append(set.reach, affinity.Required)
		}
	}
	var all []Set
	for _, number := range slices.Sorted(maps.Keys(sets)) {
		all = append(all, *sets[number])
	}
	return all, nil
}

// claims returns the state claim first.
func (s *Set) claims() (all []*corev1.PersistentVolumeClaim) {
	if s.state != nil {
		all = append(all, s.state)
	}
	for _, index := range slices.Sorted(maps.Keys(s.data)) {
		all = append(all, s.data[index])
	}
	return all
}

func (s *Set) has(claim string) bool { return strings.HasPrefix(claim, s.Name+"-") }

// IsElsewhere reports whether a claim belongs to a set that has been given to another node than this.
func IsElsewhere(sets []Set, claim, node string) bool {
	return slices.ContainsFunc(sets, func(s Set) bool { return s.has(claim) && s.Node != node && s.Node != "" })
}

// hasDisk reports whether a node's agent has published a claim's volume.
func hasDisk(n *topology.Node, claim *corev1.PersistentVolumeClaim) bool {
	return slices.ContainsFunc(n.Disks, func(d v1alpha1.Disk) bool { return d.Status.VolumeOf != nil && d.Status.VolumeOf.Claim == claim.Name })
}

// forAgent describes the set to its node's agent.
func (s *Set) forAgent(cluster string) v1alpha1.ClaimSet {
	told := v1alpha1.ClaimSet{Cluster: cluster, Name: s.Name}
	if s.state != nil {
		told.StateVolume = s.state.Spec.VolumeName
	}
	for _, index := range slices.Sorted(maps.Keys(s.data)) {
		told.Data = append(told.Data, v1alpha1.DataClaim{Index: index, Volume: s.data[index].Spec.VolumeName})
	}
	return told
}
