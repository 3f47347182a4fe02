package manifests

import (
	"bytes"
	"runtime/debug"
)

// The limits keep the cost of any file under 500 MiB. The parsers need up to 1 KiB for each value of the text that they
// are given, so a large file is given to them one object at a time. What is kept of a value is under 200 bytes.
const (
	// MaxBytes is the size of the largest file that is read.
	MaxBytes = 16 << 20

	maxObjects = 100_000
	maxValues  = 1_000_000
	maxDepth   = 200

	// The API server takes no object of more than 3 MiB.
	maxObjectBytes = 4 << 20
	maxObjectMarks = 150_000
)

// LimitMemory makes the garbage collector work harder near the limit, where it would otherwise let the heap double.
// It returns the function that undoes this.
func LimitMemory() (restore func()) {
	const heap = 360 << 20
	before := debug.SetMemoryLimit(-1)
	debug.SetMemoryLimit(min(before, heap))
	return func() { debug.SetMemoryLimit(before) }
}

// fits reports whether a text may be given to the parsers. It counts the marks that can start a value or a comment.
// Telling those inside strings from the others would take a parser, so the count can only be too high.
func fits(text []byte) bool {
	if len(text) > maxObjectBytes {
		return false
	}
	// Some of YAML's line breaks are not ASCII.
	blank := func(i int) bool { return i < 0 || i >= len(text) || text[i] <= ' ' || text[i] >= 0x80 }
	marks := 0
	for i, c := range text {
		if c == ':' || c == ',' || c == '[' || c == '{' || c == '?' || (c == '-' && blank(i+1)) || (c == '#' && blank(i-1)) {
			marks++
		}
	}
	return marks <= maxObjectMarks
}

// hasTagDirective finds a %TAG, whose prefix the parsers would copy into every value that uses it.
func hasTagDirective(text []byte) bool {
	for _, lineBreak := range []string{"\n", "\u0085", "\u2028", "\u2029"} {
		if bytes.Contains(text, []byte(lineBreak+"%TAG")) {
			return true
		}
	}
	return bytes.HasPrefix(text, []byte("%TAG"))
}
