package convert

import (
	"cmp"
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/input"
)

func (k *cluster) isExternal() bool { return k != nil && k.Spec.Ceph.External != nil }

// externalCluster converts a CephCluster that stands for a Ceph which something else runs.
func (c *converter) externalCluster(s source) *cluster {
	made := c.addCluster(s, "ceph")
	c.addHome(s, made)
	secret := made.Name + "-ceph"
	made.Spec.Ceph = v1alpha1.CephOptions{External: &v1alpha1.CephExternal{SecretName: secret}, MutedWarnings: mutedWarnings(s.spec)}
	s.spec.Get("external", "enable").Decide("create the Secret %s in %s, with the entries userID, key and monitors of a Ceph user that may use the pools; Rook's Secrets are not read",
		secret, v1alpha1.Namespace)
	if encrypted := s.spec.Get("network", "connections", "encryption", "enabled"); encrypted.Flag() {
		encrypted.Refuse("Keelson does not configure an external Ceph, so the encryption could be lost; require it in that Ceph, and remove this")
	}
	requireEncryptedMounts(s.spec.Get("csi", "cephfs", "kernelMountOptions"), made)
	dropExcept(s.spec, "left out: Keelson runs no daemons for an external Ceph", "external", "healthCheck")
	return made
}

func dropExcept(v input.Value, why string, kept ...string) {
	for _, key := range v.Keys() {
		if !slices.Contains(kept, key) {
			v.Get(key).Drop("%s", why)
		}
	}
}

// existing is a pool or a filesystem in an external Ceph, which the input describes with an object of Rook's.
type existing struct {
	source
	kind     classKind
	cephName string
}

// takeExisting reports whether the object is in an external Ceph.
func (c *converter) takeExisting(s source, kind classKind, cephName string) bool {
	if !c.home(s.namespace).isExternal() {
		return false
	}
	s.spec.Lose("left out: Keelson does not create or change anything in an external Ceph, so %s must exist there", cephName)
	c.existing = append(c.existing, existing{s, kind, cephName})
	return true
}

// emitExisting makes an object for each class of an external Ceph, and then for each pool or filesystem that has none.
// Only one object may stand for a pool or a filesystem, since it has one trash.
func (c *converter) emitExisting() {
	type key struct {
		home *cluster
		kind classKind
		name string
	}
	owners := map[key]string{}
	for _, k := range c.classes {
		home := c.home(k.namespace)
		if k.kind == bucketClass || !home.isExternal() {
			continue
		}
		k.used = true
		if k.target == "" {
			k.at.Reject("it names no pool or filesystem")
		} else if first, taken := owners[key{home, k.kind, k.target}]; taken {
			k.at.Lose("left out: only one object can stand for %s; for a second class, copy the StorageClass that %s gets", k.target, first)
		} else {
			s := source{name: k.name, namespace: k.namespace, at: k.at, meta: k.at.Absent()}
			name := c.emitExistingObject(s, k.kind, k.target, k.dataPool, c.options(k))
			owners[key{home, k.kind, k.target}], owners[key{home, k.kind, k.dataPool}] = name, name
		}
	}
	for _, e := range c.existing {
		if k := (key{c.home(e.namespace), e.kind, e.cephName}); owners[k] == "" {
			owners[k] = c.emitExistingObject(e.source, e.kind, e.cephName, "", v1alpha1.BlockClassOptions{})
		}
	}
}

func (c *converter) emitExistingObject(s source, kind classKind, target, dataPool string, options v1alpha1.BlockClassOptions) (name string) {
	cluster := c.clusterName(s)
	if kind == fileClass {
		fs := &v1alpha1.Filesystem{Spec: v1alpha1.FilesystemSpec{Cluster: cluster, ExistingDataPool: v1alpha1.ForeignName(dataPool), StorageClass: options.ClassOptions}}
		fs.Spec.Existing = v1alpha1.ForeignName(target)
		c.emit("Filesystem", fs, s)
		return fs.Name
	}
	pool := &v1alpha1.Pool{Spec: v1alpha1.PoolSpec{Cluster: cluster, StorageClass: options}}
	if pool.Spec.Existing = v1alpha1.ForeignName(cmp.Or(dataPool, target)); string(pool.Spec.Existing) != target {
		pool.Spec.ExistingMetadataPool = v1alpha1.ForeignName(target)
	}
	c.emit("Pool", pool, s)
	return pool.Name
}

// refuseExternal reports whether an object that needs Keelson's own Ceph is in an external one.
func (c *converter) refuseExternal(at input.Value, namespace, what string) bool {
	external := c.home(namespace).isExternal()
	if external {
		at.Refuse("Keelson offers no %s on an external Ceph; remove this, and get keys from whoever runs that Ceph", what)
	}
	return external
}
