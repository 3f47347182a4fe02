package rook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert"
	"keelson.dev/keelson/internal/cli/convert/input"
	"keelson.dev/keelson/internal/cli/manifests"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/owned"
)

// anyLayout stands in for the layout of a pool, which the takeover leaves as it is and so need not convert.
func anyLayout() map[string]any {
	return map[string]any{"replicated": map[string]any{"size": int64(1)}}
}

// convertible returns what `keelson convert` is to read: the objects that have daemons, without their layouts.
func (s *survey) convertible() (items []map[string]any) {
	for _, kind := range []string{"CephCluster", "CephFilesystem", "CephObjectStore"} {
		for _, r := range s.ofKind(kind) {
			spec, _, _ := unstructured.NestedMap(r.Object, "spec")
			delete(spec, "metadataPool")
			switch kind {
			case "CephFilesystem":
				spec["dataPools"] = []any{anyLayout()}
			case "CephObjectStore":
				spec["dataPool"] = anyLayout()
			}
			meta := map[string]any{"name": r.GetName(), "namespace": r.GetNamespace()}
			items = append(items, map[string]any{"apiVersion": r.GetAPIVersion(), "kind": kind, "metadata": meta, "spec": spec})
		}
	}
	if conf := s.override.Data["config"]; strings.TrimSpace(conf) != "" {
		meta := map[string]any{"name": s.override.Name, "namespace": s.namespace}
		items = append(items, map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": map[string]any{"config": conf}})
	}
	return items
}

// convert leaves p.Cluster nil if anything is refused.
func (p *Proposal) convert(ctx context.Context, s *survey) {
	encoded, _ := json.Marshal(s.convertible()) // It was decoded from JSON.
	documents, err := manifests.Read("Rook", bytes.NewReader(encoded))
	var result convert.Result
	if err == nil {
		result, err = convert.Convert(ctx, documents, convert.Options{})
	}
	if err != nil {
		p.obstacle("Rook's objects cannot be read: %v", err)
	}
	for _, note := range result.Notes {
		text := strings.Join(slices.DeleteFunc([]string{note.Object, note.Field, note.Text}, func(part string) bool { return part == "" }), ": ")
		switch note.Weight {
		case input.Refusal:
			p.obstacle("%s", text)
		case input.Decision:
			// The advice to make the disks' key is an obstacle for as long as it has not been followed.
			if !strings.HasPrefix(note.Text, "create the Secret") || !strings.HasSuffix(note.Field, ".encryptedDevice") {
				p.loss("%s", text)
			}
		}
	}
	filesystems, stores := s.ofKind("CephFilesystem"), s.ofKind("CephObjectStore")
	for _, object := range result.Objects {
		switch o := object.(type) {
		case *v1alpha1.StorageCluster:
			o.Spec.ID, p.Cluster = s.ceph.monmap.FSID, o
		case *v1alpha1.Filesystem:
			o.Spec.Layout = v1alpha1.Layout{Existing: v1alpha1.ForeignName(filesystems[len(p.Filesystems)].GetName())}
			p.Filesystems = append(p.Filesystems, o)
		case *v1alpha1.ObjectStore:
			p.addStore(s, o, stores[len(p.Stores)].GetName())
		}
	}
}

// addStore relies on Rook naming a store's zone after it.
func (p *Proposal) addStore(s *survey, store *v1alpha1.ObjectStore, zone string) {
	store.Spec.Layout = v1alpha1.Layout{Existing: v1alpha1.ForeignName(zone)}
	// A gateway that has host names takes any other for the name of a bucket.
	old := "rook-ceph-rgw-" + zone + "." + s.namespace + ".svc"
	for _, name := range []string{old, old + ".cluster.local"} {
		if len(store.Spec.Hostnames) > 0 && !slices.Contains(store.Spec.Hostnames, name) {
			store.Spec.Hostnames = append(store.Spec.Hostnames, name)
		}
	}
	if tls := store.Spec.TLS; tls != nil {
		if p.Certificates == nil {
			p.Certificates = map[string]string{}
		}
		p.Certificates[tls.SecretName] = tls.SecretName
	} else if store.Spec.SecurePort != 0 {
		p.obstacle("CephObjectStore %s serves HTTPS with a certificate that is not in sslCertificateRef, so its clients would not trust Keelson's", zone)
	}
	p.Stores = append(p.Stores, store)
}

// classesOf returns ceph-csi's classes of one sort for this cluster, the default first and those with a pool of data last.
func (s *survey) classesOf(sort string) []storagev1.StorageClass {
	classes := slices.DeleteFunc(slices.Clone(s.classes), func(c storagev1.StorageClass) bool {
		return !strings.HasSuffix(c.Provisioner, sort+".csi.ceph.com") || c.Parameters["clusterID"] != s.namespace
	})
	slices.SortStableFunc(classes, func(a, b storagev1.StorageClass) int {
		return cmp.Or(cmp.Compare(b.Annotations[defaultClass], a.Annotations[defaultClass]), cmp.Compare(a.Parameters["dataPool"], b.Parameters["dataPool"]))
	})
	return classes
}

const (
	defaultClass = "storageclass.kubernetes.io/is-default-class"
	fsTypeKey    = "csi.storage.k8s.io/fstype"
)

// planPools makes a Pool for each pool of data that a class uses, and for each other replicated one.
func (p *Proposal) planPools(s *survey) {
	byHeaders := map[string]*v1alpha1.Pool{}
	add := func(data, headers string) *v1alpha1.Pool {
		pool := &v1alpha1.Pool{
			TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Pool"},
			ObjectMeta: metav1.ObjectMeta{Name: convert.Name(data)},
			Spec:       v1alpha1.PoolSpec{Cluster: p.Cluster.Name, Layout: v1alpha1.Layout{Existing: v1alpha1.ForeignName(data)}},
		}
		if headers != data {
			pool.Spec.ExistingMetadataPool = v1alpha1.ForeignName(headers)
		}
		if slices.ContainsFunc(p.Pools, func(other *v1alpha1.Pool) bool { return other.Name == pool.Name }) {
			p.obstacle("Two Pools would be named %s: the pool %s is used with two pools of headers, or has a name much like another's", pool.Name, data)
		}
		byHeaders[headers], p.Pools = pool, append(p.Pools, pool)
		return pool
	}
	for _, class := range s.classesOf("rbd") {
		headers := class.Parameters["pool"]
		data := cmp.Or(class.Parameters["dataPool"], headers)
		switch pool := byHeaders[headers]; {
		case class.Parameters["encrypted"] == "true" || class.Parameters["topologyConstrainedPools"] != "" || s.ceph.osdmap.Pool(data) == nil:
			p.loss("The StorageClass %s and its volumes stay with ceph-csi: they are encrypted, or not in one pool that exists", class.Name)
		case pool == nil:
			pool = add(data, headers)
			pool.Spec.StorageClass = v1alpha1.BlockClassOptions{ClassOptions: p.optionsOf(&class), FSType: fsTypeOf(&class)}
		case string(pool.Spec.Existing) == data:
			p.addClass(&class, pool)
		default:
			p.loss("The StorageClass %s and its volumes stay with ceph-csi: the Pool %s keeps its images' headers in %s too", class.Name, pool.Name, headers)
		}
	}
	for _, r := range s.ofKind("CephBlockPool") {
		name := cmp.Or(text(&r, "spec", "name"), r.GetName())
		pool := s.ceph.osdmap.Pool(name)
		if pool != nil && !strings.HasPrefix(name, ".") && byHeaders[name] == nil && s.ceph.osdmap.Erasure(pool) == nil {
			unused := add(name, name)
			unused.Spec.StorageClass.Name = s.freeClassName(unused.Name)
		}
	}
	for _, fs := range p.Filesystems {
		fs.Spec.StorageClass.Name = s.freeClassName(fs.Name)
		p.planFileClasses(s, fs)
	}
	for _, class := range s.snapshotClasses.Items {
		if slices.Contains(p.OldClasses, class.Name) {
			p.loss("The VolumeSnapshotClass %[1]s will be Keelson's. For volumes that have not moved yet, use %[1]s%[2]s", class.Name, renamedSuffix)
		}
	}
}

// freeClassName returns nothing if the class of a Pool or a Filesystem can have its name, as it does by default.
func (s *survey) freeClassName(object string) string {
	if slices.ContainsFunc(s.classes, func(c storagev1.StorageClass) bool { return c.Name == object }) {
		return object + "-keelson"
	}
	return ""
}

func (p *Proposal) planFileClasses(s *survey, fs *v1alpha1.Filesystem) {
	first := true
	for _, class := range s.classesOf("cephfs") {
		switch data := v1alpha1.ForeignName(class.Parameters["pool"]); {
		case class.Parameters["fsName"] != string(fs.Spec.Existing):
		case class.Parameters["encrypted"] == "true" || (!first && data != fs.Spec.ExistingDataPool):
			p.loss("The StorageClass %s stays with ceph-csi: it is encrypted, or uses another data pool than the Filesystem %s", class.Name, fs.Name)
		case first:
			fs.Spec.StorageClass, fs.Spec.ExistingDataPool, first = p.optionsOf(&class), data, false
		default:
			p.addClass(&class, fs)
		}
	}
}

func (p *Proposal) optionsOf(class *storagev1.StorageClass) v1alpha1.ClassOptions {
	p.OldClasses = append(p.OldClasses, class.Name)
	options := v1alpha1.ClassOptions{Name: class.Name, Default: class.Annotations[defaultClass] == "true", MountOptions: class.MountOptions}
	if policy := class.ReclaimPolicy; policy != nil && *policy == corev1.PersistentVolumeReclaimRetain {
		options.ReclaimPolicy = *policy
	}
	return options
}

func fsTypeOf(class *storagev1.StorageClass) string {
	if class.Parameters[fsTypeKey] == "xfs" {
		return "xfs"
	}
	return ""
}

// addClass writes a further class as Keelson writes a Pool's or Filesystem's own.
func (p *Proposal) addClass(old *storagev1.StorageClass, parent manifests.Object) {
	p.OldClasses = append(p.OldClasses, old.Name)
	owner := owned.Of(parent)
	class := &storagev1.StorageClass{
		TypeMeta: metav1.TypeMeta{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass"}, ObjectMeta: metav1.ObjectMeta{Name: old.Name},
		Provisioner: v1alpha1.CSIDriver, ReclaimPolicy: old.ReclaimPolicy, MountOptions: old.MountOptions, AllowVolumeExpansion: new(true),
		Parameters: map[string]string{
			owner.Kind: owner.Name, "csi.storage.k8s.io/node-stage-secret-name": owner.String(), "csi.storage.k8s.io/node-stage-secret-namespace": v1alpha1.Namespace,
		},
	}
	if owner.Kind == handle.ParamPool {
		maps.Copy(class.Parameters, map[string]string{fsTypeKey: cmp.Or(fsTypeOf(old), "ext4")})
	}
	p.Classes = append(p.Classes, class)
}
