package holdings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/internal/identity"
	"keelson.dev/keelson/kit"
)

func (p *reconciliation) report(ctx context.Context) error {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return err
	}
	status := &p.agent.Status
	status.Kernel, status.Clients = unix.ByteSliceToString(name.Release[:]), p.Clients
	labels, complete := p.Labels()
	if !complete {
		return kit.Waiting("ReadingDisks", "The agent is reading the node's disks")
	}
	var clusters v1alpha1.StorageClusterList
	var storageNodes v1alpha1.StorageNodeList
	if err := errors.Join(p.Client.List(ctx, &clusters), p.Client.List(ctx, &storageNodes)); err != nil {
		return err
	}
	slices.SortFunc(clusters.Items, func(a, b v1alpha1.StorageCluster) int { return cmp.Compare(a.Name, b.Name) })
	status.Clusters = nil
	for i := range clusters.Items {
		var storageNode *v1alpha1.StorageNode
		for j := range storageNodes.Items {
			if m := &storageNodes.Items[j]; m.Spec.Cluster == clusters.Items[i].Name && m.Spec.Node == p.Node.Name {
				storageNode = m
			}
		}
		status.Clusters = append(status.Clusters, p.reportOn(&clusters.Items[i], storageNode, labels))
	}
	return nil
}

func (p *reconciliation) reportOn(cluster *v1alpha1.StorageCluster, storageNode *v1alpha1.StorageNode, labels []blockdev.Label) v1alpha1.ClusterReport {
	report := v1alpha1.ClusterReport{Name: cluster.Name, UID: cluster.UID}
	if set := p.agent.Spec.ClaimSetOf(cluster.Name); set != nil {
		report.ClaimSet = set.Name
	}
	data, err := p.readIdentity(cluster)
	if data != nil {
		var held driver.Identity
		held, err = driver.DecodeIdentity(data)
		report.Identity = held.ID
	}
	d, known := p.Drivers[cluster.Spec.Driver]
	if known && storageNode != nil && storageNode.Spec.EraseState && report.Identity == storageNode.Spec.ClusterID && report.Identity != "" {
		if err = p.eraseState(d, cluster); err == nil {
			report.Identity = ""
		}
	}
	if err != nil {
		report.Error = fmt.Sprintf("%s: %s", identityPath(cluster), p.unrooted(err))
	}
	if report.State, err = p.stateFolders(cluster); err != nil {
		report.Error = p.unrooted(err)
	}
	if set := p.agent.Spec.ClaimSetOf(cluster.Name); set != nil && report.Error == "" {
		// A volume that was unmounted meanwhile has looked like an empty one.
		if _, err := p.stateDir(cluster); err != nil {
			report.Error = err.Error()
		}
	}
	var unauthenticated []string
	if report.Logins, unauthenticated, err = p.Logins(cluster.Name); err != nil {
		report.Error = err.Error()
	} else if _, requires := d.(driver.LoginRequirer); requires {
		report.Mounts = &v1alpha1.MountReport{Unauthenticated: unauthenticated}
	}
	report.Address = addressIn(cluster.Spec.Network)
	for _, label := range labels {
		// A disk that another operator has formatted bears the cluster's ID, and no name.
		if (label.Cluster == cluster.Name || label.ClusterID == cluster.Status.ID) && label.ClusterID != "" {
			report.DeviceOwners = append(report.DeviceOwners, label.ClusterID)
		}
	}
	if known {
		p.reportDirectories(d, cluster, storageNode, &report)
	} else {
		report.Error = "its agent has no driver " + cluster.Spec.Driver
	}
	slices.Sort(report.DeviceOwners)
	report.DeviceOwners = slices.Compact(report.DeviceOwners)
	return report
}

// eraseState removes the identity last, so that the work is asked for again if it is cut short.
func (p *reconciliation) eraseState(d driver.NodeDriver, cluster *v1alpha1.StorageCluster) error {
	dir, err := p.stateDir(cluster)
	if err != nil {
		return err
	}
	if err := d.EraseState(dir); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(dir, driver.IdentityFile)); err != nil {
		return err
	}
	if p.agent.Spec.ClaimSetOf(cluster.Name) != nil {
		return nil
	}
	if err := os.Remove(dir); !errors.Is(err, unix.ENOTEMPTY) {
		return err
	}
	return nil
}

// addressIn returns the node's lowest address in the public networks, or nothing.
func addressIn(network v1alpha1.Network) string {
	if len(network.PublicCIDRs) == 0 {
		return ""
	}
	// Without a list there is no address to report, which the cluster then says.
	all, _ := net.InterfaceAddrs()
	var found []netip.Addr
	for _, have := range all {
		prefix, err := netip.ParsePrefix(have.String())
		address := prefix.Addr()
		holdsIt := func(c v1alpha1.CIDR) bool {
			public, err := netip.ParsePrefix(string(c))
			return err == nil && public.Contains(address)
		}
		if err == nil && address.Is6() == (network.Family == corev1.IPv6Protocol) && slices.ContainsFunc(network.PublicCIDRs, holdsIt) {
			found = append(found, address)
		}
	}
	if len(found) == 0 {
		return ""
	}
	return slices.MinFunc(found, netip.Addr.Compare).String()
}

// resolve follows the node's symbolic links within the node's own root.
func (r *Reporter) resolve(path string) (string, error) { return securejoin.SecureJoin(r.Root, path) }

// unrooted words an error with the node's own paths.
func (r *Reporter) unrooted(err error) string { return strings.ReplaceAll(err.Error(), r.Root, "") }

func identityPath(cluster *v1alpha1.StorageCluster) string {
	return filepath.Join(cluster.Spec.DataDir, cluster.Name, driver.IdentityFile)
}

// stateDir is where the agent sees what the node keeps of a cluster.
func (p *reconciliation) stateDir(cluster *v1alpha1.StorageCluster) (string, error) {
	if set := p.agent.Spec.ClaimSetOf(cluster.Name); set != nil {
		return p.Volumes.StateDir(set)
	}
	return p.resolve(filepath.Dir(identityPath(cluster)))
}

// readIdentity returns nil if the node keeps none.
func (p *reconciliation) readIdentity(cluster *v1alpha1.StorageCluster) ([]byte, error) {
	dir, err := p.stateDir(cluster)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, driver.IdentityFile)
	if p.agent.Spec.ClaimSetOf(cluster.Name) == nil {
		// The file itself may be a link.
		if path, err = p.resolve(identityPath(cluster)); err != nil {
			return nil, err
		}
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// handOver creates a Secret, which is all that an agent may do with Secrets: it can read none.
func (p *reconciliation) handOver(ctx context.Context) error {
	var errs []error
	for _, name := range p.agent.Spec.ShareIdentity {
		cluster := &v1alpha1.StorageCluster{}
		if err := p.Client.Get(ctx, client.ObjectKey{Name: name}, cluster); err != nil {
			errs = append(errs, client.IgnoreNotFound(err))
			continue
		}
		data, err := p.readIdentity(cluster)
		if data != nil {
			key := identity.HandoverSecret(cluster.Name, p.Node.Name)
			err = client.IgnoreAlreadyExists(p.Client.Create(ctx, &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: map[string]string{
					v1alpha1.LabelManagedBy: v1alpha1.ManagedBy, v1alpha1.LabelOwner: "cluster." + cluster.Name,
					v1alpha1.LabelNode: v1alpha1.NodeLabel(p.Node.Name), identity.LabelHandover: cluster.Name,
				}},
				Data: map[string][]byte{driver.IdentityFile: data},
			}))
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// mostFolders is the API's bound.
const mostFolders = 64

// stateFolders sets aside what the operator has asked for, and lists what is left.
func (p *reconciliation) stateFolders(cluster *v1alpha1.StorageCluster) ([]string, error) {
	dir, err := p.stateDir(cluster)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		if !entry.IsDir() || strings.HasSuffix(name, driver.SetAsideSuffix) {
			continue
		}
		if slices.Contains(p.agent.Spec.SetAside, v1alpha1.StateFolder{Cluster: cluster.Name, Name: name}) && os.Rename(path, path+driver.SetAsideSuffix) == nil {
			continue
		}
		if contents, err := os.ReadDir(path); len(contents) > 0 {
			names = append(names, name)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if len(names) > mostFolders {
		return nil, fmt.Errorf("%s holds more than %d folders; move away those that are not Keelson's", dir, mostFolders)
	}
	return names, nil
}
