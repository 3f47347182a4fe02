package input

import (
	"cmp"
	"fmt"
	"strings"

	"keelson.dev/keelson/internal/cli/manifests"
)

// Account is that of all the documents that are converted together.
//
// It also limits the work. A small input can ask for a great deal, as when each of many nodes inherits a long list, or
// each of many keys gets a note. So reading and noting are charged at about the bytes that they may keep, and once the
// allowance is spent every field reads as absent.
type Account struct {
	documents []*Document
	spent     int
	refused   bool
}

const (
	allowance = 128 << 20
	fieldCost = 48
	noteCost  = 320
	valueCost = 200
)

// Charge reports whether the allowance covers some bytes more.
func (a *Account) Charge(bytes int) bool {
	a.spent += bytes
	return a.spent <= allowance
}

// Refused reports whether any field has been refused so far.
func (a *Account) Refused() bool { return a.refused || a.spent > allowance }

// Open starts the account of an object.
func (a *Account) Open(d manifests.Document) *Document {
	doc := &Document{
		Document: d, account: a, title: clip(cmp.Or(d.Title(), "values")),
		read: map[*manifests.Node]bool{}, unfilled: map[*manifests.Node]bool{},
	}
	a.documents = append(a.documents, doc)
	return doc
}

// Finish returns every document's notes. explain may account for a field that nothing has read.
func (a *Account) Finish(explain func(Value)) (notes []Note, _ error) {
	for _, d := range a.documents {
		notes = append(notes, d.finish(explain)...)
	}
	if a.spent > allowance {
		return nil, fmt.Errorf("the input is too much to convert at once: its fields and notes would take more than %d MiB; convert fewer objects at a time", allowance>>20)
	}
	return notes, nil
}

// clip shortens what a note repeats from the input.
func clip(text string) string {
	const half = 256
	if len(text) <= 2*half+len("...") {
		return text
	}
	return strings.ToValidUTF8(text[:half]+"..."+text[len(text)-half:], "")
}
