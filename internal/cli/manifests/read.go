// Package manifests reads YAML and JSON files as kubectl does, and prints objects for people to keep.
//
// Every value comes from Kubernetes' own decoder, so a file means here what it will mean when it is applied. That decoder
// keeps no lines, so those for messages come from YAML's syntax tree of the same text. JSON that is not also YAML, such
// as a series of objects, has none.
package manifests

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	kubejson "sigs.k8s.io/json"
)

// Document is one object of a file, or one item of a List.
type Document struct {
	File string
	*Node
}

// Title is the object's kind and name.
func (d Document) Title() string {
	return strings.TrimSpace(d.Get("kind").String() + " " + d.Get("metadata").Get("name").String())
}

// Fault returns an error that names the file, the line of a field such as spec.storage[0].nodes, and the object.
func (d Document) Fault(field, cause string) error {
	if title := d.Title(); title != "" {
		cause += " (in " + title + ")"
	}
	if line := d.LineOf(field); line > 0 {
		return fmt.Errorf("%s: line %d: %s", d.File, line, cause)
	}
	return fmt.Errorf("%s: %s", d.File, cause)
}

// plainBreaks lets the decoder find every ---. It knows no lone CR, nor the byte-order marks that joining files with cat leaves.
var plainBreaks = strings.NewReplacer("\r\n\ufeff", "\n", "\n\ufeff", "\n", "\r\n", "\n", "\r", "\n")

// Read returns the objects in a file. The name is for messages.
func Read(name string, r io.Reader) (all []Document, _ error) {
	raw, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > MaxBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB, which is the most that is read", name, MaxBytes>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	roots, err := new(reader).file(piece{text: []byte(plainBreaks.Replace(string(text)))})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	for _, root := range roots {
		if all, err = appendObjects(all, Document{name, root}); err != nil {
			return nil, err
		}
	}
	if len(all) > maxObjects {
		return nil, fmt.Errorf("%s: %w", name, errTooManyObjects)
	}
	return all, nil
}

// Embedded reads the YAML that a string holds. It returns nil if that is empty, and the number of values.
func (n *Node) Embedded() (root *Node, values int, _ error) {
	r, p := &reader{}, piece{[]byte(plainBreaks.Replace(n.Text)), n.Line}
	if !fits(p.text) {
		return nil, 0, p.tooLarge()
	}
	// Only in a literal block are the string's lines those of the file.
	if !n.literal {
		r.onlyLine, p.above = &n.Line, 0
	}
	roots, err := r.decode(p)
	if len(roots) == 0 {
		return nil, 0, err
	}
	if len(roots) > 1 {
		return nil, 0, errors.New("it holds several documents")
	}
	return roots[0], r.values, nil
}

// reader keeps count of what one file has cost.
type reader struct {
	locator
	values, objects int
	// onlyLine, if set, is the line of every value.
	onlyLine *int
}

// decode returns the documents that are not empty, of a piece that fits.
func (r *reader) decode(p piece) (roots []*Node, _ error) {
	text := p.text
	if r.objects++; r.objects > maxObjects+1 {
		return nil, errTooManyObjects
	}
	if hasTagDirective(text) {
		return nil, fmt.Errorf("line %d: kubectl reads no %%TAG directive, and one follows", p.above+1)
	}
	trees, syntaxErr := syntaxTrees(p)
	positions := make([]position, len(trees))
	for i, tree := range trees {
		var err error
		if positions[i], err = r.locate(tree, tree.Line); err != nil {
			return nil, err
		}
	}
	for decoder := kubeyaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), len(text)); ; {
		var encoded json.RawMessage
		if err := decoder.Decode(&encoded); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			// The decoder counts lines from the start of the document, and the syntax tree from that of the file.
			return nil, cmp.Or(syntaxErr, err)
		}
		if len(encoded) == 0 {
			continue
		}
		var value any
		if duplicates, err := kubejson.UnmarshalStrict(encoded, &value); err != nil || len(duplicates) > 0 {
			return nil, errors.Join(append(duplicates, err)...)
		}
		var at position
		if len(positions) > 0 {
			at, positions = positions[0], positions[1:]
		}
		root, err := r.newNode(value, at, 0)
		if err != nil {
			return nil, err
		}
		roots = append(roots, root)
	}
	if len(positions) > 0 {
		return nil, fmt.Errorf("line %d: kubectl would not see this object; put it after a line that has only ---", positions[0].line)
	}
	return roots, nil
}

// appendObjects unpacks Lists.
func appendObjects(all []Document, d Document) (_ []Document, err error) {
	items := d.Node
	itemKind, isList := strings.CutSuffix(d.Get("kind").String(), "List")
	switch {
	case d.Kind == Scalar:
		return nil, d.Fault("", "this is plain text where an object, with apiVersion and kind, should be")
	case d.Kind == Map && (!isList || d.Get("items") == nil):
		return append(all, d), nil
	case d.Kind == Map:
		if items = d.Get("items"); items.Kind != List && items.Kind != Null {
			return nil, d.Fault("items", "the items of a List must be a list")
		}
	}
	for _, item := range items.Items {
		// The API server leaves the kind out of the items of a built-in kind's list.
		if itemKind != "" && item.Kind == Map && item.Get("kind") == nil {
			item.set("kind", &Node{Kind: Scalar, Line: item.Line, Text: itemKind})
			item.set("apiVersion", &Node{Kind: Scalar, Line: item.Line, Text: d.Get("apiVersion").String()})
		}
		if all, err = appendObjects(all, Document{d.File, item}); err != nil {
			return nil, err
		}
	}
	return all, nil
}
