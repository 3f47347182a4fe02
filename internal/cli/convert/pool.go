package convert

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/layouts"
)

// blockPool waits until all are known, since an erasure-coded class names two.
type blockPool struct {
	source
	// cephName is the one that classes and clients use.
	cephName string
	layout   v1alpha1.Layout
	classes  []*class
	// headersOf is a pool whose images have their headers in this one.
	headersOf *blockPool
}

func (c *converter) blockPool(s source) {
	pool := &blockPool{source: s, cephName: cmp.Or(s.spec.Get("name").Text(), s.name)}
	if strings.HasPrefix(pool.cephName, ".") || pool.cephName == "device_health_metrics" {
		s.at.Drop("not converted: it sets up one of Ceph's own pools, which is no place for volumes")
		return
	}
	if c.takeExisting(s, blockClass, pool.cephName) {
		return
	}
	pool.layout = layouts.Data(s.spec)
	s.spec.Get("application").AcceptIf("rbd")
	key := [2]string{s.namespace, s.name}
	if first := c.poolNamed[key]; first != nil {
		a, b := pool.layout, first.layout
		a.FailureDomain, b.FailureDomain = cmp.Or(a.FailureDomain, v1alpha1.DomainHost), cmp.Or(b.FailureDomain, v1alpha1.DomainHost)
		s.repeats(first.source, equality.Semantic.DeepEqual(a, b))
		return
	}
	c.pools, c.poolNamed[key] = append(c.pools, pool), pool
}

func (c *converter) findPool(namespace, cephName string) *blockPool {
	if i := slices.IndexFunc(c.pools, func(p *blockPool) bool { return p.cephName == cephName && sameNamespace(p.namespace, namespace) }); i >= 0 {
		return c.pools[i]
	}
	return nil
}

func (c *converter) emitPools() {
	for _, k := range c.classes {
		if k.kind != blockClass || k.used {
			continue
		}
		headers, data := c.findPool(k.namespace, k.target), c.findPool(k.namespace, cmp.Or(k.dataPool, k.target))
		if headers == nil || data == nil {
			continue
		}
		data.classes = append(data.classes, k)
		if headers != data {
			headers.headersOf = data
			if layouts.CheckMetadata(headers.spec, headers.layout, data.layout) != "" {
				headers.spec.Get("deviceClass").Decide("the headers of the images in %s go on the same disks as their data", data.name)
			}
		}
	}
	for _, pool := range c.pools {
		if pool.headersOf != nil && len(pool.classes) == 0 {
			pool.at.Note("it gets no Pool: that of %s keeps its images' headers by itself", pool.headersOf.name)
			continue
		}
		spec := v1alpha1.PoolSpec{Cluster: c.clusterName(pool.source), Layout: pool.layout}
		first := &v1alpha1.Pool{Spec: spec}
		c.emit("Pool", first, pool.source)
		c.made = append(c.made, counterpart{"Pool", pool.namespace, pool.cephName, first.Name})
		for i, k := range pool.classes {
			if spec.StorageClass = c.options(k); i == 0 {
				first.Spec = spec
			} else {
				c.emit("Pool", &v1alpha1.Pool{Spec: spec}, pool.forClass(k, "Pool"))
			}
		}
	}
}
