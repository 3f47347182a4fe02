// Package manifests reads YAML and JSON files as people save them, and prints objects for them to keep.
package manifests

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes is the size of the largest file that is read.
const MaxBytes = 16 << 20

// Document is one object of a file, or one item of a List.
type Document struct {
	File string
	*Node
}

// Error is a fault at one line of a file.
type Error struct {
	File  string
	Line  int
	Cause string
}

func (e *Error) Error() string { return fmt.Sprintf("%s: line %d: %s", e.File, e.Line, e.Cause) }

// Read returns the objects in a file. The name is for messages.
func Read(name string, r io.Reader) ([]Document, error) {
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
	// Files that were joined with cat keep their byte-order marks.
	nodes, fault := parse(bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")))
	if fault != nil {
		fault.File = name
		return nil, fault
	}
	documents := make([]Document, len(nodes))
	for i, node := range nodes {
		documents[i] = Document{name, node}
	}
	return documents, nil
}

func parse(text []byte) ([]*Node, *Error) {
	roots, ok := parseJSON(text)
	if !ok {
		var fault *Error
		if roots, fault = parseYAML(text); fault != nil {
			return nil, fault
		}
	}
	var all []*Node
	var e expander
	for _, root := range roots {
		node, fault := e.expand(root, 0)
		if fault == nil {
			all, fault = appendObjects(all, node)
		}
		if fault != nil {
			return nil, fault
		}
	}
	return all, nil
}

func parseYAML(text []byte) ([]*yaml.Node, *Error) {
	if fault := checkCharacters(text); fault != nil {
		return nil, fault
	}
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, locate(err, text)
		}
		roots = append(roots, document.Content...)
	}
}

// checkCharacters finds what the parser would refuse without giving a line.
func checkCharacters(text []byte) *Error {
	for i := 0; i < len(text); {
		r, width := utf8.DecodeRune(text[i:])
		switch {
		case r == 0 || (r == utf8.RuneError && width == 1):
			return &Error{Line: lineAt(text, i), Cause: "this is not text in UTF-8, nor in UTF-16 with a byte-order mark; save the file as UTF-8"}
		case (r < ' ' && r != '\t' && r != '\n' && r != '\r') || (r >= 0x7f && r < 0xa0 && r != 0x85) || r == 0xfffe || r == 0xffff:
			return &Error{Line: lineAt(text, i), Cause: fmt.Sprintf("YAML does not allow the control character %U", r)}
		}
		i += width
	}
	return nil
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

var (
	atLine        = regexp.MustCompile(`^line (\d+): (.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// locate reads the line out of the parser's error, which has no field for it and leaves out a 1.
func locate(err error, text []byte) *Error {
	fault := &Error{Line: 1, Cause: strings.TrimPrefix(err.Error(), "yaml: ")}
	if m := atLine.FindStringSubmatch(fault.Cause); m != nil {
		fault.Line, _ = strconv.Atoi(m[1])
		fault.Cause = m[2]
	} else if m := unknownAnchor.FindStringSubmatch(fault.Cause); m != nil {
		fault.Line = lineAt(text, max(0, bytes.Index(text, []byte("*"+m[1]))))
	}
	fault.Cause = "not valid YAML: " + fault.Cause
	return fault
}

// appendObjects unpacks Lists, and passes over empty documents.
func appendObjects(all []*Node, node *Node) ([]*Node, *Error) {
	kind := node.Get("kind").String()
	switch {
	case node.Kind == Null:
		return all, nil
	case node.Kind == Scalar:
		return nil, &Error{Line: node.Line, Cause: "this is plain text where an object, with apiVersion and kind, should be"}
	case node.Kind == Map && (!strings.HasSuffix(kind, "List") || node.Get("items") == nil):
		return append(all, node), nil
	}
	items := node
	if node.Kind == Map {
		if items = node.Get("items"); items.Kind != List && items.Kind != Null {
			return nil, &Error{Line: items.Line, Cause: "the items of a List must be a list"}
		}
	}
	for _, item := range items.Items {
		// The API server leaves the kind out of the items of a built-in kind's list.
		if of := strings.TrimSuffix(kind, "List"); of != "" && item.Kind == Map && item.Get("kind") == nil {
			item.set("kind", &Node{Kind: Scalar, Line: item.Line, Text: of})
			item.set("apiVersion", &Node{Kind: Scalar, Line: item.Line, Text: node.Get("apiVersion").String()})
		}
		var fault *Error
		if all, fault = appendObjects(all, item); fault != nil {
			return nil, fault
		}
	}
	return all, nil
}
