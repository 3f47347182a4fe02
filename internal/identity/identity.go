// Package identity chooses, stores and hands over what makes a cluster itself: its ID, and its driver's state and keys.
//
// The identity is kept in a Secret, and the driver's daemons keep copies on their nodes. If the Secret is missing, the
// operator uses the identity that it remembers. If it remembers none, it goes by what each node's agent reports: a
// cluster of that name is adopted, by asking the nodes that hold it to hand their copies over in Secrets of their own.
// A new cluster is bootstrapped only when every node has said that it holds none.
package identity

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/topology"
	"keelson.dev/keelson/kit"
)

// LabelHandover, whose value is a cluster's name, marks a Secret in which an agent hands over that cluster's identity.
const LabelHandover = "keelson.dev/handover"

// Secret is the key of the Secret that holds a cluster's identity.
func Secret(cluster string) client.ObjectKey {
	return client.ObjectKey{Namespace: v1alpha1.Namespace, Name: cluster + ".identity"}
}

// HandoverSecret is the key of the Secret in which one node hands over a cluster's identity.
func HandoverSecret(cluster, node string) client.ObjectKey {
	key := Secret(cluster)
	key.Name += "." + v1alpha1.NodeLabel(node)
	return key
}

// Read reads a cluster's identity and the Secret that holds it.
func Read(ctx context.Context, reader client.Reader, cluster string) (driver.Identity, *corev1.Secret, error) {
	secret := &corev1.Secret{}
	if err := reader.Get(ctx, Secret(cluster), secret); err != nil {
		return driver.Identity{}, nil, err
	}
	identity, err := driver.DecodeIdentity(secret.Data[driver.IdentityFile])
	if err != nil {
		return identity, nil, kit.Stalled("IdentityUnreadable",
			"Secret %s: %v. Delete it, and Keelson takes the identity from the nodes", secret.Name, err)
	}
	return identity, secret, nil
}

// Keeper writes the identities' Secrets.
type Keeper struct {
	owned.API
	// restoring lets one cluster at a time be bootstrapped, so that each sees the ports of the others.
	restoring sync.Mutex
}

// Settle returns the identity in a cluster's Secret. If there is no Secret, it stores the one that restore returns.
func (k *Keeper) Settle(ctx context.Context, cluster *v1alpha1.StorageCluster, restore func() (driver.Identity, error)) (driver.Identity, error) {
	identity, secret, err := Read(ctx, k.Client, cluster.Name)
	if apierrors.IsNotFound(err) || isRestored(secret) {
		k.restoring.Lock()
		defer k.restoring.Unlock()
		// The cache may be behind.
		identity, secret, err = Read(ctx, k.Reader, cluster.Name)
	}
	if err == nil && isRestored(secret) {
		identity, err = k.refresh(ctx, identity, secret, restore)
	}
	missing := apierrors.IsNotFound(err)
	if missing {
		identity, err = restore()
	}
	if err == nil {
		err = check(cluster, identity)
	}
	if err != nil || !missing {
		return identity, err
	}
	encoded, err := identity.Encode()
	if err != nil {
		return identity, err
	}
	return identity, k.Client.Create(ctx, &corev1.Secret{
		ObjectMeta: owned.ByCluster(cluster.Name).Meta(Secret(cluster.Name).Name),
		Data:       map[string][]byte{driver.IdentityFile: encoded},
	})
}

// labelRestored is what Velero puts on each object that it restores.
const labelRestored = "velero.io/restore-name"

func isRestored(secret *corev1.Secret) bool {
	return secret != nil && secret.Labels[labelRestored] != ""
}

// refresh replaces an identity from a backup, which names the monitors and the image of its day, with the nodes' copy
// if that is newer. The backup's stands if the nodes have none.
func (k *Keeper) refresh(ctx context.Context, old driver.Identity, secret *corev1.Secret,
	restore func() (driver.Identity, error)) (driver.Identity, error) {
	found, err := restore()
	if _, explained := errors.AsType[*kit.Blocked](err); kit.IsWaiting(err) || (err != nil && !explained) {
		return old, err
	}
	if err != nil || found.ID != old.ID || found.Epoch <= old.Epoch {
		found = old
	}
	delete(secret.Labels, labelRestored)
	if secret.Data[driver.IdentityFile], err = found.Encode(); err != nil {
		return old, err
	}
	return found, k.Client.Update(ctx, secret)
}

// check refuses an identity that is not the one that the StorageCluster stands for.
func check(cluster *v1alpha1.StorageCluster, identity driver.Identity) error {
	if identity.Driver != cluster.Spec.Driver {
		return kit.Stalled("IdentityMismatch", "The name %s belongs to a %s cluster, %s, that was kept. Use that driver, or another name",
			cluster.Name, identity.Driver, identity.ID)
	}
	for _, want := range []string{cluster.Spec.ID, cluster.Status.ID} {
		if want != "" && want != identity.ID {
			return kit.Stalled("IdentityMismatch", "This StorageCluster stands for %s, but Secret %s holds %s. "+
				"Correct spec.id, or delete the Secret to have the nodes asked", want, Secret(cluster.Name).Name, identity.ID)
		}
	}
	return nil
}

// StoreState replaces the driver's state, unless the Secret has moved on since the cluster's identity was read.
func (k *Keeper) StoreState(ctx context.Context, cluster *driver.Cluster, state json.RawMessage) (driver.Identity, error) {
	next := cluster.Identity
	stored, secret, err := Read(ctx, k.Reader, cluster.Name)
	if err != nil {
		return next, err
	}
	if stored.Epoch > next.Epoch {
		return next, kit.Conflict("The cluster's state changed meanwhile; trying again")
	}
	next.State = state
	next.Epoch++
	if secret.Data[driver.IdentityFile], err = next.Encode(); err != nil {
		return next, err
	}
	return next, k.Client.Update(ctx, secret)
}

// AdoptOrBootstrap returns the identity that the nodes hold, and makes a new one only when there is certainly none.
func (k *Keeper) AdoptOrBootstrap(ctx context.Context, cluster *v1alpha1.StorageCluster, d driver.Driver,
	t *topology.Topology) (driver.Identity, error) {
	id, holders, err := choose(cluster, t.Nodes)
	switch {
	case err != nil:
		return driver.Identity{}, err
	case id == "":
		return k.Bootstrap(ctx, cluster, d, t)
	}
	return k.adopt(ctx, cluster.Name, id, holders, t.Nodes)
}

// choose returns the ID to adopt and the nodes that keep its keys, or no ID if a new cluster may be made.
func choose(cluster *v1alpha1.StorageCluster, nodes []topology.Node) (id string, holders []string, err error) {
	var silent []string
	// keepers have a cluster's keys, and seenOn have anything of it. Both are keyed by its ID.
	keepers, seenOn := map[string][]string{}, map[string][]string{}
	for _, n := range nodes {
		ignored := slices.Contains(cluster.Spec.IgnoreNodes, v1alpha1.NodeName(n.Name))
		if n.Report == nil {
			if !ignored {
				silent = append(silent, n.Name)
			}
			continue
		}
		if n.Report.Error != "" && !ignored {
			silent = append(silent, n.Name+" ("+n.Report.Error+")")
		}
		// What an ignored node does say still counts.
		for _, held := range append([]string{n.Report.Identity}, n.Report.DeviceOwners...) {
			if held != "" && !slices.Contains(seenOn[held], n.Name) {
				seenOn[held] = append(seenOn[held], n.Name)
			}
		}
		keepers[n.Report.Identity] = append(keepers[n.Report.Identity], n.Name)
	}
	ids := slices.Sorted(maps.Keys(seenOn))

	id = cmp.Or(cluster.Spec.ID, cluster.Status.ID)
	switch {
	case id != "" && len(keepers[id]) > 0:
	case len(silent) > 0:
		return "", nil, kit.Waiting("WaitingForAgents", "Waiting to hear from %s whether a cluster named %s exists already. "+
			"Check the %s pod there, or list a node that is gone in spec.ignoreNodes", kit.Names(silent), cluster.Name, v1alpha1.AgentName)
	case id == "" && len(ids) == 0:
		return "", nil, nil
	case id == "" && len(ids) == 1:
		id = ids[0]
	case id == "":
		for i, held := range ids {
			ids[i] = held + " on " + kit.Names(seenOn[held])
		}
		return "", nil, kit.Stalled("SeveralIdentities", "The nodes hold more than one cluster named %s: %s. "+
			"Set spec.id to the one to adopt", cluster.Name, strings.Join(ids, "; "))
	}
	switch {
	case len(keepers[id]) > 0:
		return id, keepers[id], nil
	case len(seenOn[id]) > 0:
		return "", nil, kit.Stalled("IdentityLost", "Devices on %s belong to cluster %s, but no node has its keys under %s. "+
			"Bring back a monitor's node or that folder; to give the data up, use `keelson disk wipe`",
			kit.Names(seenOn[id]), id, cluster.Spec.DataDir)
	}
	return "", nil, kit.Stalled("IdentityNotFound", "No node holds cluster %s under the name %s in %s. "+
		"Check spec.id and spec.dataDir, or bring its nodes back", id, cluster.Name, cluster.Spec.DataDir)
}

// Bootstrap has the driver make a new identity.
func (k *Keeper) Bootstrap(ctx context.Context, cluster *v1alpha1.StorageCluster, d driver.Driver,
	t *topology.Topology) (driver.Identity, error) {
	if err := cmp.Or(t.Invalid, t.ClaimsPending); err != nil {
		return driver.Identity{}, err
	}
	var secrets corev1.SecretList
	if err := k.Reader.List(ctx, &secrets, client.InNamespace(v1alpha1.Namespace), client.HasLabels{v1alpha1.LabelCluster}); err != nil {
		return driver.Identity{}, err
	}
	var others []driver.Identity
	for _, secret := range secrets.Items {
		other, err := driver.DecodeIdentity(secret.Data[driver.IdentityFile])
		if err == nil && other.Driver == d.Name() && secret.Name == Secret(other.Cluster).Name {
			others = append(others, other)
		}
	}
	id, state, err := d.Found(&driver.Cluster{Name: cluster.Name, Spec: cluster.Spec}, t.DriverNodes(""), others)
	return driver.Identity{Cluster: cluster.Name, Driver: d.Name(), ID: id, Epoch: 1, State: state}, err
}

// adopt asks the holders for their copies and takes the newest. Only nodes that are up are waited for.
func (k *Keeper) adopt(ctx context.Context, cluster, id string, holders []string, nodes []topology.Node) (newest driver.Identity, _ error) {
	var awaited []string
	for _, n := range nodes {
		if !slices.Contains(holders, n.Name) {
			continue
		}
		if err := k.askToShare(ctx, n.Agent, cluster, true); err != nil {
			return newest, err
		}
		secret := &corev1.Secret{}
		if err := k.Client.Get(ctx, HandoverSecret(cluster, n.Name), secret); client.IgnoreNotFound(err) != nil {
			return newest, err
		}
		copied, err := driver.DecodeIdentity(secret.Data[driver.IdentityFile])
		if err != nil || copied.ID != id {
			if topology.IsUp(n.Node) {
				awaited = append(awaited, n.Name)
			}
		} else if copied.Epoch > newest.Epoch {
			newest = copied
		}
	}
	if newest.ID == "" {
		awaited = holders
	}
	if len(awaited) > 0 {
		return newest, kit.Waiting("Adopting", "Adopting cluster %s: waiting for its keys from the agent on %s", id, kit.Names(awaited))
	}
	newest.Adopted = true
	newest.Epoch++
	return newest, nil
}

func (k *Keeper) askToShare(ctx context.Context, agent *v1alpha1.NodeAgent, cluster string, share bool) error {
	if agent == nil || slices.Contains(agent.Spec.ShareIdentity, cluster) == share {
		return nil
	}
	return k.Update(ctx, agent, func() {
		agent.Spec.ShareIdentity = slices.DeleteFunc(agent.Spec.ShareIdentity, func(name string) bool { return name == cluster })
		if share {
			agent.Spec.ShareIdentity = append(agent.Spec.ShareIdentity, cluster)
		}
	})
}

// EndHandover withdraws the requests of an adoption and deletes the copies that they brought.
func (k *Keeper) EndHandover(ctx context.Context, cluster string, nodes []topology.Node) error {
	var errs []error
	for _, n := range nodes {
		if err := k.askToShare(ctx, n.Agent, cluster, false); !apierrors.IsConflict(err) {
			errs = append(errs, err)
		}
	}
	errs = append(errs, k.DeleteListed(ctx, &corev1.SecretList{}, nil, client.MatchingLabels{LabelHandover: cluster}))
	return errors.Join(errs...)
}
