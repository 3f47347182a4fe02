package convert

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/input"
)

type classKind string

// Each is named by the kind of object that it draws on.
const (
	blockClass  classKind = "CephBlockPool"
	fileClass   classKind = "CephFilesystem"
	bucketClass classKind = "CephObjectStore"
)

func classKindOf(provisioner string) classKind {
	switch {
	case strings.HasSuffix(provisioner, "rbd.csi.ceph.com"), strings.HasSuffix(provisioner, "rook.io/block"):
		return blockClass
	case strings.HasSuffix(provisioner, "cephfs.csi.ceph.com"):
		return fileClass
	case strings.HasSuffix(provisioner, "ceph.rook.io/bucket"):
		return bucketClass
	}
	return ""
}

// class is a StorageClass. In Keelson it is a part of the object that it draws on.
type class struct {
	kind classKind
	name string
	// at has the fields of a StorageClass, as an entry in the chart's values has too.
	at input.Value
	// namespace and target name the pool, filesystem or store. dataPool, if set, is where the data goes.
	namespace, target, dataPool string
	isDefault, used             bool
}

const noBucketClass = "no class is needed: a Bucket names its store. The claims in the input that use this one get its store and reclaimPolicy"

var classRule = rule{stageClasses, func(c *converter, s source) {
	p := s.at.Get("parameters")
	k := &class{kind: classKindOf(s.at.Get("provisioner").Text()), name: s.name, at: s.at}
	k.namespace = p.Get("clusterID").Or(p.Get("clusterNamespace")).Or(p.Get("clusterName")).Or(p.Get("objectStoreNamespace")).Text()
	switch k.kind {
	case blockClass:
		k.target, k.dataPool = p.Get("pool").Or(p.Get("blockPool")).Text(), p.Get("dataPool").Or(p.Get("dataBlockPool")).Text()
	case fileClass:
		k.target, k.dataPool = p.Get("fsName").Text(), p.Get("pool").Text()
	case bucketClass:
		k.target = p.Get("objectStoreName").Text()
		s.at.Get("reclaimPolicy").Accept()
		s.at.Get("volumeBindingMode").Accept()
		s.at.Note(noBucketClass)
	}
	annotations := s.meta.Get("annotations")
	k.isDefault = annotations.Get("storageclass.kubernetes.io/is-default-class").Or(annotations.Get("storageclass.beta.kubernetes.io/is-default-class")).Flag()
	c.classes = append(c.classes, k)
}}

// options reads a class of volumes.
func (c *converter) options(k *class) (out v1alpha1.BlockClassOptions) {
	k.used = true
	p := k.at.Get("parameters")
	out.ClassOptions = v1alpha1.ClassOptions{
		Name: k.name, Default: k.isDefault, MountOptions: mountOptions(k.at.Get("mountOptions"), k.kind, c.home(k.namespace)),
		ReclaimPolicy: corev1.PersistentVolumeReclaimPolicy(k.at.Get("reclaimPolicy").Text()),
	}
	k.at.Get("allowVolumeExpansion").AcceptIf("true")
	k.at.Get("volumeBindingMode").AcceptIf("Immediate")
	p.Get("imageFormat").AcceptIf("2")
	if fsType := p.Get("csi.storage.k8s.io/fstype").Or(p.Get("fstype")); k.kind == blockClass {
		if out.FSType = fsType.Text(); out.FSType != "ext4" && out.FSType != "xfs" {
			out.FSType = ""
			fsType.Lose("left out: volumes are formatted with ext4, or with xfs")
		}
	}
	for _, key := range p.Keys() {
		if strings.HasPrefix(key, "csi.storage.k8s.io/") && strings.Contains(key, "-secret-") {
			p.Get(key).Drop("not needed: Keelson makes its own keys")
		}
	}
	if encrypted := p.Get("encrypted"); encrypted.Flag() {
		encrypted.Refuse("Keelson does not encrypt volumes, so the encryption would be lost")
	}
	p.Get("topologyConstrainedPools").Forbid("a class has one pool in Keelson, so the data would reach other disks")
	requireEncryptedMounts(p.Get("mapOptions"), c.home(k.namespace))
	requireEncryptedMounts(p.Get("kernelMountOptions"), c.home(k.namespace))
	return out
}

func (c *converter) refuseLoneClasses() {
	for _, k := range c.classes {
		if !k.used && k.kind != bucketClass {
			k.at.Refuse("the input has no %s for it (%s in the namespace %q), so its redundancy is not known; give that file too", k.kind, strings.TrimSpace(k.target+" "+k.dataPool), k.namespace)
		}
	}
}

// forClass returns the source of a further object, for data that has more than one class.
func (s source) forClass(k *class, kind string) source {
	k.at.Decide("a %s gives one class, so this one gets a %s of its own, with the layout and any quota of %s", kind, kind, s.name)
	s.name, s.at = k.name, k.at
	return s
}
