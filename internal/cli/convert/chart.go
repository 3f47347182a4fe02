package convert

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/cli/convert/input"
	"keelson.dev/keelson/internal/cli/manifests"
)

// These are the defaults of the chart's cephImage.
const chartRepository, chartTag = "quay.io/ceph/ceph", "v20.2.4"

// chartDefaults are what the chart makes of a list that the values do not mention.
const chartDefaults = `
cephBlockPools:
  - name: ceph-blockpool
    spec: {replicated: {size: 3}}
    storageClass: {enabled: true, name: ceph-block, isDefault: true}
cephFileSystems:
  - name: ceph-filesystem
    spec: {dataPools: [{replicated: {size: 3}}]}
    storageClass: {enabled: true, name: ceph-filesystem}
cephObjectStores:
  - name: ceph-objectstore
    spec: {dataPool: {erasureCoded: {dataChunks: 2, codingChunks: 1}}, gateway: {port: 80, instances: 1}}
    storageClass: {enabled: true, name: ceph-bucket, reclaimPolicy: Delete}
`

// chart converts the values of Rook's cluster chart. The namespace is empty if it is not known.
func (c *converter) chart(values input.Value, namespace string) {
	if c.queued > maxSources {
		return
	}
	c.queue("ceph.rook.io/CephCluster", source{
		name: cmp.Or(values.Get("clusterName").Text(), namespace, rookNamespace), namespace: namespace,
		at: values, meta: values.Get("cephClusterMetadata"), spec: values.Get("cephClusterSpec"),
	}, rule{stageClusters, (*converter).chartCluster})

	for _, list := range []struct {
		key     string
		kind    classKind
		convert func(*converter, source)
	}{
		{"cephBlockPools", blockClass, (*converter).blockPool},
		{"cephFileSystems", fileClass, (*converter).filesystem},
		{"cephObjectStores", bucketClass, (*converter).objectStore},
	} {
		// The chart's default store would only be refused.
		if list.kind == bucketClass && values.Get(list.key).Node() == nil && values.Get("cephClusterSpec", "external", "enable").Flag() {
			continue
		}
		for _, entry := range listOrDefault(values, list.key).Items() {
			s := entrySource(entry, namespace)
			c.queue("ceph.rook.io/"+string(list.kind), s, rule{stageData, list.convert})
			if k := c.chartClass(s, list.kind); k != nil && list.kind == fileClass {
				if pool := k.at.Get("pool").Text(); pool != "" {
					k.dataPool = s.name + "-" + pool
				}
			}
		}
	}
	for _, entry := range values.Get("cephECBlockPools").Items() {
		s := entrySource(entry, namespace)
		data, headers := s, s
		data.spec, headers.spec, headers.name = s.spec.Get("dataPool"), s.spec.Get("metadataPool"), s.name+"-metadata"
		for _, pool := range []source{data, headers} {
			c.queue("ceph.rook.io/CephBlockPool", pool, rule{stageData, (*converter).blockPool})
		}
		if k := c.chartClass(headers, blockClass); k != nil {
			k.dataPool = data.name
		}
	}
	c.chartSnapshotClass(values.Get("cephBlockPoolsVolumeSnapshotClass"), blockClass, "ceph-block")
	c.chartSnapshotClass(values.Get("cephFileSystemVolumeSnapshotClass"), fileClass, "ceph-filesystem")
}

func (c *converter) chartSnapshotClass(at input.Value, kind classKind, defaultName string) {
	if !at.Get("enabled").Flag() {
		at.Drop("left out: it is not enabled")
		return
	}
	c.steps[stageUsers] = append(c.steps[stageUsers], func() { c.snapshotClass(at, kind, cmp.Or(at.Get("name").Text(), defaultName)) })
}

func entrySource(entry input.Value, namespace string) source {
	return source{name: entry.Get("name").Text(), namespace: namespace, at: entry, meta: entry.Absent(), spec: entry.Get("spec")}
}

func listOrDefault(values input.Value, key string) input.Value {
	list := values.Get(key)
	if list.Node() != nil {
		return list
	}
	parsed, err := manifests.Read("the chart's defaults", strings.NewReader(chartDefaults))
	if err != nil {
		list.Refuse("%v", err)
		return list
	}
	doc := list.Defaults(parsed[0])
	list.Decide("not given, so the chart's default is converted; for none, give an empty list")
	return doc.Root().Get(key)
}

func (c *converter) chartClass(s source, kind classKind) *class {
	at := s.at.Get("storageClass")
	if !at.Get("enabled").Flag() {
		at.Drop("left out: it is not enabled")
		return nil
	}
	k := &class{kind: kind, name: at.Get("name").Text(), at: at, namespace: s.namespace, target: s.name, isDefault: at.Get("isDefault").Flag()}
	if kind == bucketClass {
		at.Get("reclaimPolicy").Accept()
		at.Get("volumeBindingMode").Accept()
		at.Note(noBucketClass)
	}
	c.classes = append(c.classes, k)
	return k
}

func (c *converter) chartCluster(s source) {
	values := s.at
	if s.spec.Get("external", "enable").Flag() {
		c.externalCluster(s)
		for _, key := range []string{"cephImage", "configOverride", "imagePullSecrets"} {
			values.Get(key).Drop("left out: Keelson runs no daemons for an external Ceph")
		}
		return
	}
	image := c.imageIn(s.spec.Get("cephVersion", "image"))
	if from := values.Get("cephImage"); image == "" {
		image = cmp.Or(c.imageIn(from.Get("repository")), chartRepository) + ":" + cmp.Or(c.imageIn(from.Get("tag")), chartTag)
		if c.Image == "" && !from.Get("tag").Given() {
			from.Decide("no tag is given, so the image is %s, as in Rook 1.20's chart; give another with --image", image)
		}
	}
	// To Helm, null takes the defaults away.
	isNull := func(v input.Value) bool { return v.Node() != nil && v.Node().Kind == manifests.Null }
	made := c.rookCluster(s, image, !isNull(s.spec) && !isNull(s.spec.Get("storage")))
	made.Spec.Ceph.Monitors.Count = cmp.Or(made.Spec.Ceph.Monitors.Count, 3)
	made.settings().TakeConf(values.Get("configOverride"))
	made.Spec.ImagePullSecrets = input.Decode[[]corev1.LocalObjectReference](values.Get("imagePullSecrets"))
	values.Get("imagePullSecrets").Lose("copy these Secrets to keelson-system")
	s.spec.Get("resources").Note("the chart's default amounts are not converted; what is not given here comes from Keelson's profile")
}
