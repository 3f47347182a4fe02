package convert

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/input"
	"keelson.dev/keelson/internal/cli/manifests"
	"keelson.dev/keelson/internal/cli/manifests/schema"
)

type output struct {
	object manifests.Object
	from   input.Value
}

// counterpart is the Keelson object that stands for a pool, a filesystem or a store of the old system.
type counterpart struct{ kind, namespace, oldName, name string }

func (out output) kind() string { return out.object.GetObjectKind().GroupVersionKind().Kind }

const maxName = 40

// objectCost is about the bytes that an object of the output takes.
const objectCost = 1024

// emit names an object after its source, and adds it to the result.
func (c *converter) emit(kind string, object manifests.Object, s source) {
	object.GetObjectKind().SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	if object.GetName() == "" {
		object.SetName(c.freeName(kind, s))
	}
	object.SetLabels(carried(s.meta.Get("labels")))
	object.SetAnnotations(carried(s.meta.Get("annotations")))
	c.account.Charge(objectCost)
	c.outputs = append(c.outputs, output{object, s.at})
}

// freeName gives way to objects from other namespaces, since Keelson's kinds have none.
func (c *converter) freeName(kind string, s source) string {
	name := validName(s.name, maxName)
	if c.taken[[2]string{kind, name}] {
		name = validName(s.namespace+"-"+s.name, maxName)
	}
	for n := len(c.taken); c.taken[[2]string{kind, name}]; n++ {
		name = fmt.Sprint(validName(s.name, maxName-8), "-", n)
	}
	c.taken[[2]string{kind, name}] = true
	if name != s.name {
		s.at.Decide("the %s is named %s: such a name is unique across namespaces, starts with a letter, and has at most %d lower-case letters, digits and hyphens", kind, name, maxName)
	}
	return name
}

// Name returns the nearest name that one of Keelson's objects can have.
func Name(foreign string) string { return validName(foreign, maxName) }

var notInName = regexp.MustCompile(`[^a-z0-9]`)

func validName(name string, most int) string {
	name = strings.Trim(notInName.ReplaceAllString(strings.ToLower(name), "-"), "-")
	if name == "" || name[0] < 'a' {
		name = "x" + name
	}
	return strings.TrimRight(name[:min(len(name), most)], "-")
}

// ownersMarks would hand the new object to the tool that keeps the old one, which might then prune it.
var ownersMarks = regexp.MustCompile(`^(kubectl\.kubernetes\.io/|app\.kubernetes\.io/(managed-by|instance)$|argocd\.argoproj\.io/(tracking-id|instance)$|bucket-provisioner$|` +
	`(meta\.)?helm\.sh/(release-|chart)|[a-z]+\.toolkit\.fluxcd\.io/(name|namespace)$|([-.a-z]+\.)?(rook\.io|keelson\.dev)/)`)

func carried(v input.Value) map[string]string {
	var kept map[string]string
	for _, key := range v.Entries() {
		if ownersMarks.MatchString(key) {
			v.Get(key).Drop("left out: it belongs to the tool that manages the old object")
			continue
		}
		if kept == nil {
			kept = map[string]string{}
		}
		kept[key] = v.Get(key).Text()
	}
	return kept
}

// find returns the name of what stands for an old object.
func (c *converter) find(kind, namespace, oldName string) (name string, ok bool) {
	for _, m := range c.made {
		if m.kind == kind && m.oldName == oldName && sameNamespace(m.namespace, namespace) {
			return m.name, true
		}
	}
	return validName(oldName, maxName), false
}

// sameNamespace allows for files that leave the namespace to kubectl or Kustomize.
func sameNamespace(a, b string) bool { return a == b || a == "" || b == "" }

// separateClassNames renames a class that is named after its object, if another class has that name.
func (c *converter) separateClassNames() {
	taken := map[string]bool{}
	for _, class := range c.classes {
		taken[class.name] = class.kind != bucketClass
	}
	for _, out := range c.outputs {
		options, name := classOptions(out.object), out.object.GetName()
		if options == nil || options.Name != "" {
			continue
		}
		if taken[name] {
			options.Name = name + "-" + strings.ToLower(out.kind())
			out.from.Decide("its StorageClass is named %s, since another is named %s", options.Name, name)
		}
		taken[name] = true
	}
}

// classOptions is nil for an object that gives no StorageClass.
func classOptions(object manifests.Object) *v1alpha1.ClassOptions {
	switch o := object.(type) {
	case *v1alpha1.Pool:
		return &o.Spec.StorageClass.ClassOptions
	case *v1alpha1.Filesystem:
		return &o.Spec.StorageClass
	}
	return nil
}

// check refuses what the API server would.
func (out output) check(ctx context.Context) {
	for _, fault := range schema.Check(ctx, out.object) {
		out.from.Reject("the %s %s would not be valid: %s", out.kind(), out.object.GetName(), fault)
	}
}
