package manifests

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// syntaxTrees returns those of the documents that are not empty, as far as the text is YAML.
func syntaxTrees(p piece) (trees []*yaml.Node, _ error) {
	for parser := yaml.NewDecoder(bytes.NewReader(p.text)); ; {
		var document yaml.Node
		if err := parser.Decode(&document); errors.Is(err, io.EOF) {
			return trees, nil
		} else if fault, ok := errors.AsType[*yaml.LoadError](err); ok {
			return trees, explain(fault, p)
		} else if err != nil {
			return trees, err
		}
		if root := document.Content[0]; root.ShortTag() != "!!null" {
			moveDown(root, p.above)
			trees = append(trees, root)
		}
	}
}

func moveDown(node *yaml.Node, lines int) {
	node.Line += lines
	for _, child := range node.Content {
		moveDown(child, lines)
	}
}

// hints are for what a person cannot see, or would not think of.
var hints = []struct{ sign, advice string }{
	{"\n\t", "indent with spaces, not tabs"},
	{"\u00a0", "replace the no-break space, here or just before, with a plain one"},
	{"\n```", "remove Markdown's ``` lines"},
	{"\n//", "JSON has no comments"},
}

func explain(fault *yaml.LoadError, p piece) error {
	text := p.text
	// A fault in the encoding has only an offset.
	line := cmp.Or(fault.Mark.Line, 1+bytes.Count(text[:min(fault.Mark.Index, len(text))], []byte("\n")))
	// The parser may stumble only on a line after the cause.
	lines := strings.SplitN(string(text), "\n", line+1)
	near := "\n" + strings.Join(lines[min(len(lines), max(0, line-3)):min(len(lines), line)], "\n")
	cause := fault.Message
	for _, hint := range hints {
		if strings.Contains(near, hint.sign) {
			cause += "; " + hint.advice
		}
	}
	return fmt.Errorf("line %d: not valid YAML: %s", p.above+line, cause)
}

// position is where a value stands in its file.
type position struct {
	line int
	// literal is true of a string that is written as a block, after |.
	literal bool
	// parts are keyed by a map's keys, or by a list's indexes.
	parts map[string]position
}

// of gives a part whose line is not known the line of what holds it.
func (p position) of(key string) position {
	if part, ok := p.parts[key]; ok {
		return part
	}
	return position{line: p.line}
}

// The most that a file's aliases may stand for is maxObjectBytes of text, in which each value counts as valueCost more.
const valueCost = 32

// locator finds the positions in a file. It refuses two things that Kubernetes' decoder lets through: a key that is given
// twice, of which the last would win, and aliases that stand for more text than there is memory.
type locator struct {
	// alias is the outermost one that is being followed, and copied is what all have cost so far.
	alias  *yaml.Node
	copied int
}

func (l *locator) locate(node *yaml.Node, line int) (position, error) {
	if l.alias != nil {
		if l.copied += valueCost + len(node.Value); l.copied > maxObjectBytes {
			return position{}, fmt.Errorf("line %d: the aliases expand to too much, or to themselves", l.alias.Line)
		}
	}
	at := position{line: line, literal: node.Style&yaml.LiteralStyle != 0}
	var err error
	switch node.Kind {
	case yaml.AliasNode:
		if l.alias == nil {
			l.alias = node
			defer func() { l.alias = nil }()
		}
		return l.locate(node.Alias, line)
	case yaml.SequenceNode:
		at.parts = map[string]position{}
		for i, item := range node.Content {
			if at.parts[strconv.Itoa(i)], err = l.locate(item, item.Line); err != nil {
				return at, err
			}
		}
	case yaml.MappingNode:
		at.parts = map[string]position{}
		for pair := range slices.Chunk(node.Content, 2) {
			key := pair[0]
			if key.Kind == yaml.MappingNode {
				return at, fmt.Errorf("line %d: a key must be text; if this is a template, render it first", key.Line)
			}
			if key.ShortTag() == "!!merge" && !isMergeable(pair[1]) {
				return at, fmt.Errorf("line %d: << must be followed by a map, or by a list of maps", key.Line)
			}
			if first, again := at.parts[key.Value]; again && key.Value != "<<" {
				return at, fmt.Errorf("line %d: %q is already given at line %d; if it starts another object, put --- before it", key.Line, key.Value, first.line)
			}
			if at.parts[key.Value], err = l.locate(pair[1], key.Line); err != nil {
				return at, err
			}
		}
	}
	return at, nil
}

// isMergeable reports whether a value may follow the merge key. The decoder refuses the others without naming a line.
func isMergeable(value *yaml.Node) bool {
	isOther := func(node *yaml.Node) bool { return cmp.Or(node.Alias, node).Kind != yaml.MappingNode }
	if value.Kind == yaml.SequenceNode {
		return !slices.ContainsFunc(value.Content, isOther)
	}
	return !isOther(value)
}
