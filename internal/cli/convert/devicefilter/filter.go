// Package devicefilter turns Rook's filters for devices into a pathRegex that selects the same disks and no others.
package devicefilter

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/cli/convert/input"
)

const longest = 1024

// FromNames converts a deviceFilter.
func FromNames(v input.Value) string {
	expression, err := namesToPaths(v.Text())
	if err != nil {
		v.Refuse("%v", err)
		return "^$"
	}
	checkFilter(v, expression)
	return expression
}

// FromPaths converts a devicePathFilter, which is matched as a pathRegex is.
func FromPaths(v input.Value) string {
	checkFilter(v, v.Text())
	return v.Text()
}

// checkFilter looks for devices that Rook passes over whatever its filter says, and Keelson would take.
func checkFilter(v input.Value, expression string) {
	if len(expression) > longest {
		v.Refuse("it is too long for a pathRegex")
		return
	}
	compiled, err := regexp.Compile(expression)
	if err != nil {
		v.Refuse("%v", err)
		return
	}
	skipped := []string{"/dev/rbd0", "/dev/dm-0"}
	// Rook can be told to use loop devices, so a filter for nothing else means them.
	if slices.ContainsFunc([]string{"/dev/sdb", "/dev/vdb", "/dev/nvme0n1"}, compiled.MatchString) {
		skipped = append(skipped, "/dev/loop0")
	}
	if i := slices.IndexFunc(skipped, compiled.MatchString); i >= 0 {
		v.Refuse("it also matches devices such as %s, which Rook passes over and Keelson would take if they are blank; narrow it, or use useAllDevices", skipped[i])
	}
}

// namesToPaths turns an expression for kernel names into one that matches /dev/NAME for the same names.
// It must match no link: with just a prefix, ^[^r] would match every disk through /dev/disk/by-id.
func namesToPaths(filter string) (string, error) {
	if len(filter) > longest {
		return "", errors.New("it is too long for a pathRegex")
	}
	re, err := syntax.Parse(filter, syntax.Perl)
	if err == nil {
		err = withinName(re)
	}
	if err != nil {
		return "", err
	}
	rest := "[^/]*$"
	if last := len(re.Sub) - 1; re.Op == syntax.OpConcat && re.Sub[last].Op == syntax.OpEndText {
		re.Sub, rest = re.Sub[:last], "$"
	}
	body, err := fromStart(re)
	return "^/dev/" + body + rest, err
}

// withinName keeps every part of an expression from matching a slash.
func withinName(re *syntax.Regexp) error {
	switch re.Op {
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		*re = syntax.Regexp{Op: syntax.OpCharClass, Rune: []rune{0, '/' - 1, '/' + 1, '\U0010FFFF'}}
	case syntax.OpLiteral:
		if slices.Contains(re.Rune, '/') {
			return errors.New("it has a slash, but Rook matches it against kernel names such as sdb; for paths, use devicePathFilter")
		}
	case syntax.OpCharClass:
		var ranges []rune
		for pair := range slices.Chunk(re.Rune, 2) {
			if pair[0] < '/' {
				ranges = append(ranges, pair[0], min(pair[1], '/'-1))
			}
			if pair[1] > '/' {
				ranges = append(ranges, max(pair[0], '/'+1), pair[1])
			}
		}
		re.Rune = ranges
	}
	for _, sub := range re.Sub {
		if err := withinName(sub); err != nil {
			return err
		}
	}
	return nil
}

func isStart(re *syntax.Regexp) bool {
	return re.Op == syntax.OpBeginText || re.Op == syntax.OpBeginLine
}

func hasStart(re *syntax.Regexp) bool { return isStart(re) || slices.ContainsFunc(re.Sub, hasStart) }

// fromStart spells an expression so that it matches from a name's first letter on, without ^.
func fromStart(re *syntax.Regexp) (string, error) {
	switch {
	case !hasStart(re):
		return "[^/]*" + grouped(re), nil
	case isStart(re):
		return "", nil
	case re.Op == syntax.OpCapture:
		return fromStart(re.Sub[0])
	case re.Op == syntax.OpAlternate:
		branches := make([]string, len(re.Sub))
		for i, sub := range re.Sub {
			var err error
			if branches[i], err = fromStart(sub); err != nil {
				return "", err
			}
		}
		return "(" + strings.Join(branches, "|") + ")", nil
	case re.Op == syntax.OpConcat && !slices.ContainsFunc(re.Sub[1:], hasStart):
		text, err := fromStart(re.Sub[0])
		for _, sub := range re.Sub[1:] {
			text += grouped(sub)
		}
		return text, err
	}
	return "", errors.New("it has ^ elsewhere than at the start of an alternative, which cannot be converted")
}

func grouped(re *syntax.Regexp) string {
	if re.Op == syntax.OpAlternate {
		return "(" + re.String() + ")"
	}
	return re.String()
}
