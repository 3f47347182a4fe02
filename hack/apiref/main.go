// Command apiref prints the API reference, from the CRDs that the API server enforces.
package main

import (
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"keelson.dev/keelson/api/crds"
)

type props = apiextensionsv1.JSONSchemaProps

const preface = `<!-- make generate writes this page from the comments and markers in api/v1alpha1. -->

# API reference

Every kind is in ` + "`keelson.dev/v1alpha1`" + `. In a field's path, ` + "`[]`" + ` is any item of a list and ` + "`*`" + ` any key of a map.
A required field is needed only where its parent is given. A quantity is written as ` + "`10Gi`" + `.

`

// borrowed are fields with a type of Kubernetes' own, which its reference describes.
var borrowed = map[string]string{
	"conditions": "list of Condition", "nodeAffinity": "NodeAffinity", "tolerations": "list of Toleration",
	"imagePullSecrets": "list of LocalObjectReference",
}

func main() {
	all, err := crds.All()
	if err != nil {
		log.Fatal(err)
	}
	var links []string
	for _, crd := range all {
		links = append(links, fmt.Sprintf("[%s](#%s)", crd.Spec.Names.Kind, crd.Spec.Names.Singular))
	}
	fmt.Print(preface, strings.Join(links, ", "), "\n")
	for _, crd := range all {
		root, names := crd.Spec.Versions[0].Schema.OpenAPIV3Schema, crd.Spec.Names
		scope := "Cluster-scoped"
		if crd.Spec.Scope == apiextensionsv1.NamespaceScoped {
			scope = "Namespaced"
		}
		page := "kinds/" + names.Singular
		if strings.HasPrefix(names.Kind, "Backup") {
			page = "backups"
		} else if names.Kind == "Peer" || names.Kind == "Mirror" {
			page = "second-site"
		}
		fmt.Printf("\n## %s\n\n%s\n\n%s. See [its page](%s.md).\n", names.Kind, oneLine(root.Description), scope, page)
		for _, rule := range root.XValidations {
			fmt.Printf("Rule: %s.\n", rule.Message)
		}
		fmt.Print("\n| Field | Type | Default | Meaning | Limits |\n|---|---|---|---|---|\n")
		for _, name := range []string{"spec", "status"} {
			printField(name, root.Properties[name], slices.Contains(root.Required, name))
		}
	}
}

func printField(path string, p props, required bool) {
	kind, whole := borrowed[path[strings.LastIndex(path, ".")+1:]]
	if _, selects := p.Properties["matchLabels"]; selects {
		kind, whole = "LabelSelector", true
	}
	if !whole {
		kind = typeOf(p)
	}
	fallback := ""
	if required {
		fallback = "required"
	} else if p.Default != nil && p.Type != "object" {
		fallback = "`" + strings.Trim(string(p.Default.Raw), `"`) + "`"
	}
	cells := []string{"`" + path + "`", kind, fallback, oneLine(p.Description), strings.Join(limits(p), "; ")}
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(cell, "|", `\|`)
	}
	fmt.Println("|", strings.Join(cells, " | "), "|")
	if whole {
		return
	}
	for inner, step := element(p); inner != nil; inner, step = element(p) {
		p, path = *inner, path+step
	}
	for _, name := range slices.Sorted(maps.Keys(p.Properties)) {
		printField(path+"."+name, p.Properties[name], slices.Contains(p.Required, name))
	}
}

// element returns what a list or a map holds, and how a path leads there.
func element(p props) (*props, string) {
	switch {
	case p.Items != nil:
		return p.Items.Schema, "[]"
	case p.AdditionalProperties != nil:
		return p.AdditionalProperties.Schema, ".*"
	}
	return nil, ""
}

func typeOf(p props) string {
	switch inner, step := element(p); {
	case step == "[]":
		return "list of " + typeOf(*inner)
	case inner != nil:
		return "map of " + typeOf(*inner)
	case p.XIntOrString:
		return "quantity"
	case p.Format == "date-time":
		return "time"
	}
	return p.Type
}

func limits(p props) (all []string) {
	var values []string
	for _, value := range p.Enum {
		values = append(values, "`"+strings.Trim(string(value.Raw), `"`)+"`")
	}
	if len(values) > 0 {
		all = append(all, strings.Join(values, ", "))
	}
	all = slices.Concat(all, bounds(p.Minimum, p.Maximum, ""), bounds(p.MinLength, p.MaxLength, " characters"),
		bounds(p.MinItems, p.MaxItems, " items"), bounds(p.MinProperties, p.MaxProperties, " keys"))
	// hack/generate.sh has put an example before each pattern.
	if len(p.AllOf) > 0 && !p.XIntOrString {
		all = append(all, p.AllOf[0].AnyOf[0].Pattern)
	}
	for _, rule := range p.XValidations {
		all = append(all, rule.Message)
	}
	if inner, _ := element(p); inner != nil {
		if each := limits(*inner); len(each) > 0 {
			all = append(all, "each: "+strings.Join(each, "; "))
		}
	}
	return all
}

func bounds[T int64 | float64](least, most *T, unit string) []string {
	switch {
	case least != nil && most != nil:
		return []string{fmt.Sprintf("%v to %v%s", *least, *most, unit)}
	case least != nil:
		return []string{fmt.Sprintf("at least %v%s", *least, unit)}
	case most != nil:
		return []string{fmt.Sprintf("at most %v%s", *most, unit)}
	}
	return nil
}

// oneLine also keeps a placeholder such as <name> from being taken for HTML.
func oneLine(text string) string {
	return strings.ReplaceAll(strings.Join(strings.Fields(text), " "), "<", "&lt;")
}
