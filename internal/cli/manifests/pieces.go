package manifests

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// piece is a part of a file.
type piece struct {
	text []byte
	// above is the number of lines before it.
	above int
}

var newline = []byte("\n")

// from returns the rest of the piece.
func (p piece) from(offset int) piece {
	return piece{p.text[offset:], p.above + bytes.Count(p.text[:offset], newline)}
}

func (p piece) tooLarge() error {
	return fmt.Errorf("line %d: this object is too large: the most that is read is %d MiB, with %d keys, items and comments. "+
		"A List may be larger if it is laid out as kubectl prints it", p.above+1, maxObjectBytes>>20, maxObjectMarks)
}

var errTooManyObjects = fmt.Errorf("it has more than %d objects, which is the most that is read", maxObjects)

// cut starts a new piece at each of some lines.
func (p piece) cut(starts func(line []byte) bool) (pieces []piece, _ error) {
	size := 0
	for line := range bytes.Lines(p.text) {
		if size > 0 && starts(line) {
			if pieces = append(pieces, piece{p.text[:size], p.above}); len(pieces) > maxObjects {
				return nil, errTooManyObjects
			}
			p, size = p.from(size), 0
		}
		size += len(line)
	}
	return append(pieces, p), nil
}

// file returns the documents that are not empty.
func (r *reader) file(whole piece) (roots []*Node, _ error) {
	if fits(whole.text) {
		return r.decode(whole)
	}
	documents, err := whole.cut(func(line []byte) bool { return bytes.HasPrefix(line, []byte("---")) })
	if err != nil {
		return nil, err
	}
	for _, document := range documents {
		parts := []piece{document}
		if !fits(document.text) && bytes.HasPrefix(bytes.TrimSpace(document.text), []byte("{")) {
			if parts, err = jsonSeries(document); err != nil {
				return nil, err
			}
		}
		for _, part := range parts {
			more, err := r.document(part)
			if err != nil {
				return nil, err
			}
			roots = append(roots, more...)
		}
	}
	return roots, nil
}

// document reads a large List as its items and the rest. A cut in a wrong place, such as inside a quoted string, leaves
// pieces that are not valid, or a rest that is not a List.
func (r *reader) document(p piece) ([]*Node, error) {
	if fits(p.text) {
		return r.decode(p)
	}
	isJSON, split := json.Valid(p.text), yamlItems
	if isJSON {
		split = jsonItems
	}
	rest, items, err := split(p)
	if err != nil {
		return nil, err
	}
	if !fits(rest) {
		return nil, p.tooLarge()
	}
	roots, err := r.decode(piece{rest, p.above})
	if err != nil || len(roots) != 1 || !strings.HasSuffix(roots[0].Get("kind").String(), "List") || roots[0].Get("items") == nil {
		return nil, p.tooLarge()
	}
	list := roots[0].Get("items")
	for _, item := range items {
		if !fits(item.text) {
			return nil, item.tooLarge()
		}
		values, err := r.decode(item)
		if err != nil {
			return nil, err
		}
		// In YAML, an item keeps its dash and so is a list of one.
		if !isJSON && len(values) == 1 {
			values = values[0].Items
		}
		list.Items = append(list.Items, values...)
	}
	return roots, nil
}

// yamlItems takes out the block that follows a line "items:". The rest has an empty list in its place.
func yamlItems(p piece) (rest []byte, items []piece, err error) {
	const key = "\nitems:\n"
	at := bytes.Index(append([]byte("\n"), p.text...), []byte(key))
	if at < 0 {
		return nil, nil, p.tooLarge()
	}
	block, size := p.from(at+len(key)-1), 0
	for line := range bytes.Lines(block.text) {
		if !strings.ContainsRune(" -#\n", rune(line[0])) {
			break
		}
		size += len(line)
	}
	rest = slices.Concat(p.text[:at], []byte("items: []\n"), block.text[size:])
	block.text = block.text[:size]
	dash := block.text[:size-len(bytes.TrimLeft(block.text, " "))]
	if dash = slices.Concat(dash, []byte("- ")); !bytes.HasPrefix(block.text, dash) {
		return nil, nil, p.tooLarge()
	}
	items, err = block.cut(func(line []byte) bool { return bytes.HasPrefix(line, dash) })
	return rest, items, err
}

// jsonSeries separates values that follow one another.
func jsonSeries(p piece) ([]piece, error) {
	decoder := json.NewDecoder(bytes.NewReader(p.text))
	values, err := jsonValues(decoder, p)
	if _, end := decoder.Token(); err == nil && !errors.Is(end, io.EOF) {
		return nil, p.tooLarge()
	}
	return values, err
}

// jsonValues returns what is left of the list or series that a decoder of the piece is in.
func jsonValues(decoder *json.Decoder, p piece) (values []piece, _ error) {
	for offset, rest := 0, p; decoder.More(); {
		var value json.RawMessage
		if decoder.Decode(&value) != nil {
			return nil, p.tooLarge()
		}
		start := int(decoder.InputOffset()) - len(value)
		rest, offset = rest.from(start-offset), start
		if values = append(values, piece{rest.text[:len(value)], rest.above}); len(values) > maxObjects {
			return nil, errTooManyObjects
		}
	}
	return values, nil
}

// jsonItems is yamlItems for valid JSON.
func jsonItems(p piece) (rest []byte, items []piece, err error) {
	decoder := json.NewDecoder(bytes.NewReader(p.text))
	next := func() json.Token {
		token, _ := decoder.Token() // The text is valid.
		return token
	}
	for isMap := next() == json.Delim('{'); isMap && decoder.More(); {
		if next() != "items" {
			if err := decoder.Decode(new(json.RawMessage)); err != nil {
				return nil, nil, err
			}
			continue
		}
		if next() != json.Delim('[') {
			break
		}
		start := decoder.InputOffset()
		items, err = jsonValues(decoder, p)
		return slices.Concat(p.text[:start], p.text[decoder.InputOffset():]), items, err
	}
	return nil, nil, p.tooLarge()
}
