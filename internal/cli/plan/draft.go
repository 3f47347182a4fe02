package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/manifests"
	"keelson.dev/keelson/internal/cli/manifests/schema"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/internal/topology"
)

// Draft is a first Ceph cluster and a Pool.
type Draft struct {
	Objects []manifests.Object
	// Notes tell of choices that the reader should check.
	Notes []string
}

// NewDraft uses every blank, local disk, or else gives every node the claims.
func NewDraft(ctx context.Context, state *State, name, image string, claims *v1alpha1.Claims) (Draft, error) {
	var draft Draft
	note := func(format string, args ...any) { draft.Notes = append(draft.Notes, fmt.Sprintf(format, args...)) }
	poolName := name + "-block"
	if slices.ContainsFunc(state.Clusters, func(c v1alpha1.StorageCluster) bool { return c.Name == name }) ||
		slices.ContainsFunc(state.Pools, func(p v1alpha1.Pool) bool { return p.Name == poolName }) {
		return draft, fmt.Errorf("the cluster %s or the pool %s exists, and applying a new manifest would change it; give another --name", name, poolName)
	}
	spec := v1alpha1.StorageClusterSpec{Driver: model.DriverName, Image: image, Profile: v1alpha1.ProfileStandard}
	standard := func(daemonType string) int64 {
		requests := model.Requests(v1alpha1.ProfileStandard, daemonType)
		return requests.Memory().Value()
	}
	nodes, disks := 0, 0
	for i := range state.Nodes {
		node := &state.Nodes[i]
		_, barred := topology.PlacementOf(&spec, model.TypeOSD).Fit(node)
		var paths []v1alpha1.DevicePath
		for _, disk := range state.Disks {
			switch status := disk.Status; {
			case claims != nil || status.Node != node.Name || status.State != v1alpha1.DiskAvailable || disk.Spec.Claim != nil || status.SliceOf != "":
			case barred != nil:
				note("%s on %s is left out, because its node cannot be used: %s.", status.Path, node.Name, barred)
			case status.Type != v1alpha1.DiskLocal:
				note("%s on %s is blank, but is left out: its type is %s, so it may belong to something else.", status.Path, node.Name, status.Type)
			case status.BestLink() == "":
				note("%s on %s has no link, and its name can change at a reboot.", status.Path, node.Name)
				paths = append(paths, v1alpha1.DevicePath(status.Path))
			default:
				paths = append(paths, v1alpha1.DevicePath(status.BestLink()))
			}
		}
		here := len(paths)
		if claims != nil && barred == nil {
			here = int(claims.Count)
		} else if here > 0 {
			slices.Sort(paths)
			spec.Storage = append(spec.Storage, v1alpha1.Storage{Nodes: []v1alpha1.NodeName{v1alpha1.NodeName(node.Name)}, Disks: &v1alpha1.DiskSelector{Paths: paths}})
		} else {
			continue
		}
		nodes, disks = nodes+1, disks+here
		need := int64(here)*standard(model.TypeOSD) + standard(model.TypeMon) + standard(model.TypeMgr)
		if has := node.Status.Allocatable.Memory().Value(); has > 0 && need > has/2 && spec.Profile != v1alpha1.ProfileSmall {
			spec.Profile = v1alpha1.ProfileSmall
			note("The profile is Small, because Standard could request more than half of the memory of %s.", node.Name)
		}
	}
	if claims != nil {
		// On the pod network, a monitor keeps its address when it moves.
		claims.MaxNodes, spec.Network.Mode = int32(nodes), v1alpha1.PodNetwork
		spec.Storage = []v1alpha1.Storage{{Claims: claims}}
	}
	if disks == 0 {
		return draft, errors.New("no node has a blank, local disk that can be used; `keelson disks` says why, and spec.storage[].directories needs none")
	}
	layout := safestLayout(nodes, disks)
	if layout.Replicas < v1alpha1.DefaultReplicas || layout.FailureDomain != v1alpha1.DomainHost {
		note("With %s on %s, the pool has %s. Three nodes would be safer.", screen.Count(disks, "disk"), screen.Count(nodes, "node"), screen.Count(int(layout.Replicas), "replica"))
	}
	typed := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: kind}
	}
	spec.Storage = withinBounds(spec.Storage)
	draft.Objects = []manifests.Object{
		&v1alpha1.StorageCluster{TypeMeta: typed("StorageCluster"), ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec},
		&v1alpha1.Pool{TypeMeta: typed("Pool"), ObjectMeta: metav1.ObjectMeta{Name: poolName}, Spec: v1alpha1.PoolSpec{Cluster: name, Layout: layout}},
	}
	for _, object := range draft.Objects {
		if faults := schema.Check(ctx, object); len(faults) > 0 {
			return draft, fmt.Errorf("%s would not be valid: %s", object.GetName(), faults[0])
		}
	}
	return draft, nil
}

// AddStore adds an ObjectStore with the Pool's layout. It serves HTTPS, without which restic cannot write to it.
func (d *Draft) AddStore(state *State) error {
	pool := d.Objects[len(d.Objects)-1].(*v1alpha1.Pool)
	store := &v1alpha1.ObjectStore{TypeMeta: pool.TypeMeta, Spec: v1alpha1.ObjectStoreSpec{Cluster: pool.Spec.Cluster, Layout: pool.Spec.Layout, SecurePort: 443}}
	store.Kind, store.Name = "ObjectStore", pool.Spec.Cluster+"-s3"
	if slices.ContainsFunc(state.Stores, func(s v1alpha1.ObjectStore) bool { return s.Name == store.Name }) {
		return fmt.Errorf("the store %s exists, and applying a new manifest would change it; give another --name", store.Name)
	}
	d.Objects = append(d.Objects, store)
	return nil
}

func (d *Draft) spec() *v1alpha1.StorageClusterSpec {
	return &d.Objects[0].(*v1alpha1.StorageCluster).Spec
}

// Encrypt has every disk encrypted. The key is for the administrator to make, so that it is in no manifest.
func (d *Draft) Encrypt() {
	spec, secret := d.spec(), d.Objects[0].GetName()+"-disk-key"
	spec.Encryption = &v1alpha1.Encryption{SecretName: secret}
	for i := range spec.Storage {
		spec.Storage[i].Encrypted = true
	}
	d.Notes = append(d.Notes, adviceOnKey(secret), fmt.Sprintf("To make one: (umask 077; openssl rand -hex 32 > disk.key) && "+
		"kubectl -n %s create secret generic %s --from-file=key=disk.key", v1alpha1.Namespace, secret))
}

// AddDatabases turns the SSDs of each node that also has spinning disks into room for those disks' databases.
func (d *Draft) AddDatabases(state *State, size resource.Quantity) error {
	if size.Value() < v1alpha1.SmallestSlice {
		return errors.New("--database-size must be at least 1Gi")
	}
	mixed := 0
	for i := range d.spec().Storage {
		entry := &d.spec().Storage[i]
		var spinning, fast []v1alpha1.DevicePath
		for _, path := range cmp.Or(entry.Disks, &v1alpha1.DiskSelector{}).Paths {
			if slices.ContainsFunc(state.Disks, func(disk v1alpha1.Disk) bool {
				s := &disk.Status
				return s.Rotational && s.Node == string(entry.Nodes[0]) && cmp.Or(s.BestLink(), s.Path) == string(path)
			}) {
				spinning = append(spinning, path)
			} else {
				fast = append(fast, path)
			}
		}
		if len(spinning) > 0 && len(fast) > 0 {
			entry.Disks.Paths, entry.Database = spinning, &v1alpha1.Database{Disks: v1alpha1.DiskSelector{Paths: fast}, Size: size}
			mixed++
		}
	}
	if mixed == 0 {
		return errors.New("no node has both a blank spinning disk and a blank SSD, so --database-size would do nothing; write spec.storage[].database yourself")
	}
	d.Notes = append(d.Notes, fmt.Sprintf("On %s, the SSDs hold only the databases of the spinning disks.", screen.Count(mixed, "node")))
	return nil
}

func safestLayout(nodes, disks int) v1alpha1.Layout {
	domain, domains := v1alpha1.DomainHost, nodes
	if nodes == 1 && disks > 1 {
		domain, domains = v1alpha1.DomainDisk, disks
	}
	return v1alpha1.Layout{Replicas: int32(min(domains, v1alpha1.DefaultReplicas)), FailureDomain: domain, AllowNoRedundancy: domains == 1}
}

// withinBounds names the nodes alone where a spec has no room for an entry each. That selects the same disks.
func withinBounds(entries []v1alpha1.Storage) []v1alpha1.Storage {
	const mostEntries, mostNodes = 128, 1000
	if len(entries) <= mostEntries {
		return entries
	}
	var merged []v1alpha1.Storage
	for chunk := range slices.Chunk(entries, mostNodes) {
		entry := v1alpha1.Storage{Disks: &v1alpha1.DiskSelector{All: true}}
		for _, one := range chunk {
			entry.Nodes = append(entry.Nodes, one.Nodes...)
		}
		merged = append(merged, entry)
	}
	return merged
}
