// Package input reads the fields of the manifests that are being converted, and keeps account of them.
//
// Reading a field, or saying something about it, accounts for it. Whatever is left in the end gets a note of its own,
// so a field that the converter has never heard of is not lost in silence.
package input

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	kubejson "sigs.k8s.io/json"

	"keelson.dev/keelson/internal/cli/manifests"
)

// Value is a field of the input, which may be absent.
type Value struct {
	doc  *Document
	node *manifests.Node
	path string
	// line is that of the nearest field that exists.
	line int
}

// Node is nil for a field that is absent. Looking at it does not account for the field.
func (v Value) Node() *manifests.Node { return v.node }

// Key is the last part of the field's path.
func (v Value) Key() string { return v.path[strings.LastIndex(v.path, ".")+1:] }

// Path is the field's place in its object, as in spec.storage.nodes[0].
func (v Value) Path() string { return v.path }

// Line is that of the field, or of the nearest one that exists.
func (v Value) Line() int { return v.line }

// Absent returns a field of the same document that is not there.
func (v Value) Absent() Value { return Value{doc: v.doc} }

// Place is the field's file and line, as in pool.yaml:12.
func (v Value) Place() string { return place(v.doc.File, v.line) }

func (v Value) is(kind manifests.Kind, name string) bool {
	if v.node == nil || v.node.Kind == manifests.Null {
		return false
	}
	if v.node.Kind != kind && v.Given() && !v.refuseVariable("", v.node.Text) {
		v.Refuse("must be %s", name)
	}
	return v.node.Kind == kind
}

// Get returns the field at a path of keys below this one.
func (v Value) Get(keys ...string) Value {
	for _, key := range keys {
		child := Value{doc: v.doc, path: clip(strings.TrimPrefix(v.path+"."+key, ".")), line: v.line}
		if v.is(manifests.Map, "a map") && v.node.Get(key) != nil && v.doc.account.Charge(fieldCost) {
			child.node, child.line = v.node.Get(key), v.node.Get(key).Line
		}
		v = child
	}
	return v
}

// Keys returns those of a map.
func (v Value) Keys() []string {
	if !v.is(manifests.Map, "a map") || !v.doc.account.Charge(len(v.node.Keys)) {
		return nil
	}
	return v.node.Keys
}

// Entries is Keys for a map that is copied to the output, where each key costs much more.
func (v Value) Entries() []string {
	const most = 1000
	keys := v.Keys()
	if len(keys) > most {
		v.Refuse("it has more than %d entries", most)
		return nil
	}
	v.doc.account.Charge(len(keys) * noteCost)
	return keys
}

// Items returns those of a list.
func (v Value) Items() []Value {
	if !v.is(manifests.List, "a list") || !v.doc.account.Charge(len(v.node.Items)*(fieldCost+len(v.path))) {
		return nil
	}
	items := make([]Value, len(v.node.Items))
	for i, item := range v.node.Items {
		items[i] = Value{v.doc, item, fmt.Sprintf("%s[%d]", v.path, i), item.Line}
	}
	return items
}

// parts returns the fields of a map, or the items of a list.
func (v Value) parts() (parts []Value) {
	if v.node != nil && v.node.Kind == manifests.List {
		return v.Items()
	}
	if v.node != nil && v.node.Kind == manifests.Map {
		for _, key := range v.Keys() {
			parts = append(parts, v.Get(key))
		}
	}
	return parts
}

// Embedded reads a string that holds YAML.
func (v Value) Embedded() Value {
	if v.Unchecked() == "" {
		return v
	}
	root, values, err := v.node.Embedded()
	if err != nil {
		v.Refuse("%v", err)
	}
	if v.node = nil; v.doc.account.Charge(values * valueCost) {
		v.node = root
	}
	v.doc.embedded = append(v.doc.embedded, v)
	return v
}

// Editable returns the field, or an empty map in place of one that is absent.
func (v Value) Editable() Value {
	if v.node == nil {
		v.node = &manifests.Node{Kind: manifests.Map, Line: v.line}
		v.doc.embedded = append(v.doc.embedded, v)
	}
	return v
}

// Put changes what is at a path below an Editable field.
func (v Value) Put(path []any, value *manifests.Node) error {
	if !v.doc.account.Charge((len(path) + len(value.Items)) * valueCost) {
		return nil
	}
	return v.node.Put(path, value)
}

// Given reports whether the field says anything. Example files are full of keys with nothing under them.
func (v Value) Given() bool { return says(v.node) }

func says(n *manifests.Node) bool {
	return n != nil && (n.Text != "" || slices.ContainsFunc(n.Items, says) ||
		slices.ContainsFunc(n.Keys, func(key string) bool { return says(n.Get(key)) }))
}

// Or returns the first of two spellings, or of two levels, that is given.
func (v Value) Or(other Value) Value {
	if !v.Given() && other.Given() {
		return other
	}
	return v
}

// Accept accounts for the field and all that is in it.
func (v Value) Accept() { v.doc.read[v.node] = true }

// AcceptIf accounts for a field that asks for what Keelson does anyway.
func (v Value) AcceptIf(texts ...string) {
	if slices.Contains(texts, v.node.String()) && v.node != nil && v.node.Kind == manifests.Scalar {
		v.Accept()
	}
}

// Text reads a scalar, and is empty for one that is absent. It refuses one that holds a variable.
func (v Value) Text() string {
	text := v.Unchecked()
	v.refuseVariable("", text)
	return text
}

// Unchecked is Text for a scalar that may hold a variable.
func (v Value) Unchecked() string {
	if !v.is(manifests.Scalar, "text") || !v.doc.account.Charge(len(v.node.Text)) {
		return ""
	}
	v.Accept()
	return v.node.Text
}

// Texts reads a list of scalars, without the empty ones.
func (v Value) Texts() []string {
	var texts []string
	for _, item := range v.Items() {
		if text := item.Text(); text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

// Flag reads a boolean. It also reads quoted values, since Rook's config maps hold only strings.
func (v Value) Flag() bool {
	switch strings.ToLower(v.Text()) {
	case "true", "yes", "on", "y", "1":
		return true
	case "", "false", "no", "off", "n", "0":
	default:
		v.Refuse("must be true or false")
	}
	return false
}

// Number reads a whole number, and is 0 for one that is absent.
func (v Value) Number() int32 {
	text := v.Text()
	if text == "" {
		return 0
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 0 {
		v.Refuse("must be a whole number, from 0 to 2147483647")
		return 0
	}
	return int32(n)
}

// amount leaves out huge exponents, on which a Quantity's arithmetic does not end.
var amount = regexp.MustCompile(`^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE]|[eE]\+?[0-9]{1,2})?$`)

// ParseAmount reads a quantity, such as 10Gi, in a form that Keelson's CRDs take.
func ParseAmount(text string) (resource.Quantity, error) {
	if !amount.MatchString(text) {
		return resource.Quantity{}, fmt.Errorf("%q is not an amount, such as 10Gi", text)
	}
	q, err := resource.ParseQuantity(text)
	if q.Format == resource.DecimalExponent {
		q = *resource.NewDecimalQuantity(*q.AsDec(), resource.DecimalSI)
	}
	return q, err
}

// Quantity reads an amount, and is nil for one that is absent.
func (v Value) Quantity() *resource.Quantity {
	text := v.Text()
	if text == "" {
		return nil
	}
	q, err := ParseAmount(text)
	if err != nil {
		v.Refuse("%v", err)
		return nil
	}
	return &q
}

// Decode reads a field that has one of Kubernetes' own types. A stray key is refused, because without
// it a selector might match more.
func Decode[T any](v Value) (decoded T) {
	if !v.Given() {
		return decoded
	}
	v.Accept()
	if v.refuseVariablesWithin() {
		return decoded
	}
	encoded := v.node.JSON()
	// An empty struct takes three bytes in JSON, and a hundred in memory.
	if !v.doc.account.Charge(32 * len(encoded)) {
		return decoded
	}
	unknown, err := kubejson.UnmarshalStrict(encoded, &decoded)
	if err == nil && len(unknown) > 0 {
		err = unknown[0]
	}
	if err != nil {
		v.Refuse("%v", err)
	}
	return decoded
}

// AppendOnce adds an item that a list lacks. Searching a list that is too long for any CRD would only cost time.
func AppendOnce[T comparable](list []T, item T) []T {
	const longestUseful = 1000
	if len(list) <= longestUseful && slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
