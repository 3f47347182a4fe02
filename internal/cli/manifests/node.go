package manifests

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Kind is the shape of a Node.
type Kind uint8

// The shapes.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

// Node is a value as kubectl reads it, with its line.
type Node struct {
	// Line is that of the value's key, if it has one. It is zero if it is not known.
	Line int
	// Text is a string, or the JSON of a boolean or a number.
	Text  string
	Items []*Node
	// Keys are in the order of their lines.
	Keys []string
	// fields go with Keys. A Go map for each of a file's small maps would cost more than all the rest, so only a large
	// one has an index.
	fields []*Node
	index  map[string]int
	Kind   Kind
	// bare is true of a boolean or a number, and literal of a string that is written as a block.
	bare, literal bool
}

func (r *reader) newNode(value any, at position, depth int) (_ *Node, err error) {
	if r.values++; r.values > maxValues {
		return nil, fmt.Errorf("it has more than %d values, which is the most that is read", maxValues)
	}
	n := &Node{Line: at.line, literal: at.literal}
	if r.onlyLine != nil {
		n.Line = *r.onlyLine
	}
	if depth > maxDepth {
		return nil, fmt.Errorf("line %d: values are nested more than %d deep, which is the most that is read", n.Line, maxDepth)
	}
	switch value := value.(type) {
	case nil:
	case string:
		n.Kind, n.Text = Scalar, value
	case []any:
		n.Kind, n.Items = List, make([]*Node, len(value))
		for i, item := range value {
			if n.Items[i], err = r.newNode(item, at.of(strconv.Itoa(i)), depth+1); err != nil {
				return nil, err
			}
		}
	case map[string]any:
		n.Kind, n.Keys, n.fields = Map, make([]string, 0, len(value)), make([]*Node, 0, len(value))
		for _, key := range slices.SortedFunc(maps.Keys(value), func(a, b string) int { return cmp.Or(cmp.Compare(at.of(a).line, at.of(b).line), cmp.Compare(a, b)) }) {
			field, err := r.newNode(value[key], at.of(key), depth+1)
			if err != nil {
				return nil, err
			}
			n.set(key, field)
		}
	default:
		encoded, _ := json.Marshal(value) // The value was decoded from JSON.
		n.Kind, n.Text, n.bare = Scalar, string(encoded), true
	}
	return n, nil
}

func (n *Node) find(key string) int {
	if n.index == nil {
		return slices.Index(n.Keys, key)
	}
	if i, ok := n.index[key]; ok {
		return i
	}
	return -1
}

// Get returns a field of a map, or nil.
func (n *Node) Get(key string) *Node {
	if n == nil {
		return nil
	}
	if i := n.find(key); i >= 0 {
		return n.fields[i]
	}
	return nil
}

// String returns a scalar's text, and nothing for any other node.
func (n *Node) String() string {
	if n == nil {
		return ""
	}
	return n.Text
}

// set gives a map a field.
func (n *Node) set(key string, field *Node) {
	const mostWithoutIndex = 64
	if i := n.find(key); i >= 0 {
		n.fields[i] = field
		return
	}
	n.Keys, n.fields = append(n.Keys, key), append(n.fields, field)
	if len(n.Keys) > mostWithoutIndex {
		if n.index == nil {
			n.index = map[string]int{}
		}
		for i := len(n.index); i < len(n.Keys); i++ {
			n.index[n.Keys[i]] = i
		}
	}
}

// Put places a value at a path below the node, and makes the maps and lists on the way. A step is a key or an int,
// which may be one past the end of its list.
func (n *Node) Put(path []any, value *Node) error {
	if len(path) > maxDepth {
		return fmt.Errorf("values are nested more than %d deep", maxDepth)
	}
	for _, step := range path {
		switch step := step.(type) {
		case string:
			if n.Kind != Map {
				*n = Node{Kind: Map, Line: value.Line}
			}
			if n.Get(step) == nil {
				n.set(step, &Node{})
			}
			n = n.Get(step)
		case int:
			if n.Kind != List {
				*n = Node{Kind: List, Line: value.Line}
			}
			if step > len(n.Items) {
				return fmt.Errorf("the list has no item %d before this one", step-1)
			}
			if step == len(n.Items) {
				n.Items = append(n.Items, &Node{})
			}
			n = n.Items[step]
		}
	}
	*n = *value
	return nil
}

// Bare returns a boolean or a whole number, given as its JSON.
func Bare(text string, line int) *Node {
	return &Node{Kind: Scalar, Line: line, Text: text, bare: true}
}

// LineOf returns the line of a path such as spec.storage[0].nodes, or of as much of it as exists.
func (n *Node) LineOf(path string) int {
	for _, step := range strings.FieldsFunc(path, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		next := n.Get(step)
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(n.Items) {
			next = n.Items[i]
		}
		if next == nil {
			break
		}
		n = next
	}
	return n.Line
}

// JSON returns what kubectl would send for the node.
func (n *Node) JSON() []byte {
	encoded, _ := json.Marshal(n.value()) // The value was decoded from JSON.
	return encoded
}

func (n *Node) value() any {
	switch {
	case n.Kind == Map:
		fields := make(map[string]any, len(n.Keys))
		for i, key := range n.Keys {
			fields[key] = n.fields[i].value()
		}
		return fields
	case n.Kind == List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.value()
		}
		return items
	case n.Kind == Null:
		return nil
	case n.bare:
		return json.RawMessage(n.Text)
	}
	return n.Text
}
