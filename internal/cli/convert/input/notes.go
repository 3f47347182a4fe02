package input

import (
	"cmp"
	"fmt"
	"slices"

	"keelson.dev/keelson/internal/cli/manifests"
)

// Note says what became of a field. It quotes no setting's value, which might be a password.
type Note struct {
	File string
	Line int
	// Object is the kind and name in the input.
	Object, Field, Text string
	Weight              Weight
}

// Weight says how much a note matters.
type Weight int

const (
	// Detail is for what needs nothing from the user.
	Detail Weight = iota
	// Decision is for what the user must check or do before the output is applied.
	Decision
	// Refusal is for what cannot be converted without a change of meaning, or would not work.
	Refusal
)

func (n Note) String() string {
	text := place(n.File, n.Line) + ": " + n.Object + ": "
	if n.Field != "" {
		text += n.Field + ": "
	}
	return text + n.Text
}

func place(file string, line int) string {
	if line == 0 {
		return file
	}
	return fmt.Sprintf("%s:%d", file, line)
}

// Document is one object of the input, with what has been read of it and said about it.
type Document struct {
	manifests.Document
	account *Account
	title   string
	// unfilled are the fields that hold a variable.
	read, unfilled map[*manifests.Node]bool
	// embedded are values that are not among the object's own nodes.
	embedded []Value
	notes    []Note
}

// Defaults opens what stands in for a field that is not given. Its notes bear the name of that field's object.
func (v Value) Defaults(d manifests.Document) *Document {
	doc := v.doc.account.Open(d)
	doc.title, doc.read[d.Node] = v.doc.title, true
	return doc
}

// Root is the whole object.
func (d *Document) Root() Value { return Value{doc: d, node: d.Node, line: d.Line} }

func (v Value) say(weight Weight, format string, args ...any) {
	text := clip(fmt.Sprintf(format, args...))
	if v.doc.account.Charge(noteCost + len(v.path) + len(text)) {
		v.doc.notes = append(v.doc.notes, Note{v.doc.File, v.line, v.doc.title, v.path, text, weight})
	}
	v.doc.account.refused = v.doc.account.refused || weight == Refusal
}

// Note tells of a choice that was made. It does not account for the field.
func (v Value) Note(format string, args ...any) { v.say(Detail, format, args...) }

// Decide is Note for what needs a decision.
func (v Value) Decide(format string, args ...any) { v.say(Decision, format, args...) }

// Lose is Drop for what needs a decision.
func (v Value) Lose(format string, args ...any) {
	if v.Given() {
		v.Accept()
		v.Decide(format, args...)
	}
}

// Drop tells why a field is left out, if it is given.
func (v Value) Drop(format string, args ...any) {
	if v.Given() {
		v.Accept()
		v.Note(format, args...)
	}
}

// Refuse says why a field cannot be converted without a change of meaning.
func (v Value) Refuse(format string, args ...any) {
	v.Accept()
	v.Reject(format, args...)
}

// Reject is Refuse that does not account for the field, so that what is unread inside it is still reported.
func (v Value) Reject(format string, args ...any) {
	if !v.doc.unfilled[v.node] {
		v.say(Refusal, format, args...)
	}
}

// Forbid refuses a field if it is given.
func (v Value) Forbid(format string, args ...any) {
	if v.Given() {
		v.Refuse(format, args...)
	}
}

// reportUnread notes every field that nothing has accounted for.
func (v Value) reportUnread(explain func(Value)) {
	if v.node == nil || v.doc.read[v.node] {
		return
	}
	if explain(v); v.doc.read[v.node] {
		return
	}
	if v.node.Kind != manifests.Map && !slices.ContainsFunc(v.node.Items, v.doc.touched) {
		v.Drop("left out: it is not converted")
		return
	}
	for _, part := range v.parts() {
		part.reportUnread(explain)
	}
}

func (d *Document) touched(n *manifests.Node) bool {
	return d.read[n] || slices.ContainsFunc(n.Items, d.touched) || slices.ContainsFunc(n.Keys, func(key string) bool { return d.touched(n.Get(key)) })
}

// finish returns the document's notes by line, each once: a cluster's setting is read for each node.
func (d *Document) finish(explain func(Value)) []Note {
	d.Root().reportUnread(explain)
	for _, values := range d.embedded {
		values.reportUnread(explain)
	}
	slices.SortStableFunc(d.notes, func(a, b Note) int { return cmp.Compare(a.Line, b.Line) })
	seen := map[Note]bool{}
	return slices.DeleteFunc(d.notes, func(n Note) bool {
		again := seen[n]
		seen[n] = true
		return again
	})
}
