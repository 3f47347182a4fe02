// Package convert turns the manifests of Rook, EdgeFS and Quartermaster into Keelson's.
package convert

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/advice"
	"keelson.dev/keelson/internal/cli/convert/helm"
	"keelson.dev/keelson/internal/cli/convert/input"
	"keelson.dev/keelson/internal/cli/manifests"
)

// Options supply what the input cannot say.
type Options struct {
	// Image, if set, is that of every StorageCluster.
	Image string
	// Cluster, if set, names the StorageCluster of objects whose own is not in the input.
	Cluster string
	// DirectorySize is given to directories that have none.
	DirectorySize resource.Quantity
}

// Result has no Objects if any of its Notes is a refusal.
type Result struct {
	Objects []manifests.Object
	Notes   []input.Note
	// Recognised counts the documents of a kind that can be converted.
	Recognised int
}

// source is an object to convert: a whole document, or an entry in a chart's values.
type source struct {
	name, namespace string
	at, meta, spec  input.Value
}

// A stage comes after those that it refers to, whatever the order of the input.
type stage int

const (
	stageClasses stage = iota
	stageClusters
	stageData
	stageUsers
	stages
)

type converter struct {
	Options
	account input.Account
	queued  int
	steps   [stages][]func()
	sources map[sourceKey]source

	// clusters are those among everyCluster that the objects in a namespace belong to.
	clusters, everyCluster []*cluster
	existing               []existing
	stores                 map[string]*v1alpha1.ObjectStore
	classes                []*class
	pools                  []*blockPool
	poolNamed              map[[2]string]*blockPool
	// staticClasses has the StorageClasses that provision nothing.
	staticClasses map[string]bool
	// made maps a name in the old system to the object that stands for it.
	made    []counterpart
	outputs []output
	taken   map[[2]string]bool
}

type sourceKey struct{ kind, namespace, name string }

// maxSources limits the objects of one conversion, each of which is looked for among the others.
const maxSources = 20_000

// Convert converts the documents together, since they refer to each other. It fails only if they are too many.
func Convert(ctx context.Context, documents []manifests.Document, options Options) (result Result, err error) {
	c := &converter{
		Options: options, sources: map[sourceKey]source{}, taken: map[[2]string]bool{},
		stores: map[string]*v1alpha1.ObjectStore{}, poolNamed: map[[2]string]*blockPool{}, staticClasses: map[string]bool{},
	}
	for _, d := range documents {
		if c.take(d) {
			result.Recognised++
		}
		if c.queued > maxSources {
			return Result{}, fmt.Errorf("the input has more than %d objects to convert; convert fewer at a time", maxSources)
		}
	}
	for at, steps := range c.steps {
		for _, step := range steps {
			step()
		}
		if stage(at) == stageData {
			c.emitExisting()
			c.emitPools()
			c.refuseLoneClasses()
			c.separateClassNames()
		}
	}
	// After a refusal the objects are incomplete, and checking them would blame what is only its result.
	if !c.account.Refused() {
		for _, out := range c.outputs {
			out.check(ctx)
		}
	}
	if !c.account.Refused() {
		c.refuseUnworkable()
	}
	if result.Notes, err = c.account.Finish(advice.Field); err != nil || c.account.Refused() {
		return result, err
	}
	for _, out := range c.outputs {
		result.Objects = append(result.Objects, out.object)
	}
	return result, nil
}

type rule struct {
	stage   stage
	convert func(*converter, source)
}

// rules are keyed by API group and kind.
var rules = map[[2]string]rule{
	{"ceph.rook.io", "CephCluster"}:          {stageClusters, (*converter).cephCluster},
	{"ceph.rook.io", "CephBlockPool"}:        {stageData, (*converter).blockPool},
	{"ceph.rook.io", "CephFilesystem"}:       {stageData, (*converter).filesystem},
	{"ceph.rook.io", "CephObjectStore"}:      {stageData, (*converter).objectStore},
	{"ceph.rook.io", "CephClient"}:           {stageUsers, (*converter).client},
	{"objectbucket.io", "ObjectBucketClaim"}: {stageUsers, (*converter).bucket},
	{"ceph.rook.io", "Cluster"}:              {stageClusters, (*converter).earlyCluster},
	{"ceph.rook.io", "Pool"}:                 {stageData, (*converter).blockPool},
	{"rook.io", "Cluster"}:                   {stageClusters, (*converter).earlyCluster},
	{"rook.io", "Pool"}:                      {stageData, (*converter).blockPool},
	{"edgefs.rook.io", "Cluster"}:            {stageClusters, (*converter).edgeCluster},
	{"edgefs.rook.io", "S3X"}:                {stageData, (*converter).edgeGateway},
	{"storage.coreos.com", "StorageCluster"}: {stageClusters, (*converter).quartermaster},
}

func (c *converter) take(d manifests.Document) (recognised bool) {
	kind, name := d.Get("kind").String(), d.Get("metadata").Get("name").String()
	group, _, _ := strings.Cut(d.Get("apiVersion").String(), "/")
	root := c.account.Open(d).Root()
	rule, known := rules[[2]string{group, kind}]
	switch {
	case known:
		c.queue(group+"/"+kind, sourceOf(root), rule)
	case kind == "StorageClass" && group == "storage.k8s.io" && classKindOf(d.Get("provisioner").String()) != "":
		s := sourceOf(root)
		s.spec = root
		c.queue(kind, s, classRule)
	case kind == "StorageClass" && d.Get("provisioner").String() == "kubernetes.io/no-provisioner":
		c.staticClasses[name] = true
		advice.Kind(root, group, kind)
		return false
	case kind == "ConfigMap" && name == "rook-config-override":
		s := sourceOf(root)
		s.spec = root.Get("data", "config")
		c.queue(kind, s, overrideRule)
	case kind == "VolumeSnapshotClass" && classKindOf(d.Get("driver").String()) != "":
		s := sourceOf(root)
		s.spec = root
		c.queue(kind, s, snapshotClassRule)
	case kind == "Service" && d.Get("spec").Get("selector").Get(storeLabel) != nil:
		c.queue(kind, sourceOf(root), serviceRule)
	case kind == "HelmRelease" && helm.IsFluxRelease(d.Get("spec")):
		s := sourceOf(root)
		release := helm.Flux(s.spec, s.namespace)
		c.chart(release.Values, release.Namespace)
	case kind == "Application" && group == "argoproj.io" && helm.IsArgoApplication(d.Get("spec")):
		for _, release := range helm.Argo(sourceOf(root).spec) {
			c.chart(release.Values, release.Namespace)
		}
	case kind == "" && helm.IsValues(d.Node):
		c.chart(helm.Own(root), "")
	case group == v1alpha1.GroupVersion.Group:
		root.Drop("not printed: it is Keelson's already")
		return false
	case kind == "":
		root.Lose("not converted: it has no kind, and is not the values of Rook's cluster chart")
		return false
	default:
		advice.Kind(root, group, kind)
		return false
	}
	return true
}

func sourceOf(root input.Value) source {
	root.Get("apiVersion").Accept()
	root.Get("kind").Accept()
	root.Get("status").Drop("left out: it describes the running object")
	meta := root.Get("metadata")
	for _, key := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "selfLink", "managedFields", "finalizers", "ownerReferences"} {
		meta.Get(key).Drop("left out: it belongs to the running object")
	}
	return source{name: meta.Get("name").Text(), namespace: meta.Get("namespace").Text(), at: root, meta: meta, spec: root.Get("spec")}
}

// queue takes each object once. Rook's examples repeat a pool beside its class, in other words, so two
// pools are compared by what they come to.
func (c *converter) queue(kind string, s source, r rule) {
	key := sourceKey{kind, s.namespace, s.name}
	first, again := c.sources[key]
	c.queued++
	switch {
	case c.queued > maxSources:
	case input.Variable(s.name+s.namespace) != "": // It was refused when it was read.
	case s.name == "":
		s.at.Refuse("it has no name")
	case len(validation.IsDNS1123Subdomain(s.name)) > 0 || (s.namespace != "" && len(validation.IsDNS1123Label(s.namespace)) > 0):
		s.at.Refuse("Kubernetes would not take its name or its namespace, which are made of lower-case letters, digits and hyphens")
	case !again || strings.HasSuffix(kind, "Pool"):
		c.sources[key] = s
		c.steps[r.stage] = append(c.steps[r.stage], func() { r.convert(c, s) })
	default:
		s.repeats(first, s.spec.Node() != nil && first.spec.Node() != nil && bytes.Equal(s.spec.Node().JSON(), first.spec.Node().JSON()))
	}
}

func (s source) repeats(first source, alike bool) {
	if alike {
		s.at.Drop("left out: it repeats %s", first.at.Place())
	} else {
		s.at.Refuse("%s defines it differently; give one of the two, or merge them", first.at.Place())
	}
}
