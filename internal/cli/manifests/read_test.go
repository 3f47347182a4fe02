package manifests_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/internal/cli/manifests"
)

func read(t *testing.T, text string) string {
	t.Helper()
	documents, err := manifests.Read("f", strings.NewReader(text))
	if err != nil {
		return err.Error()
	}
	var all []byte
	for _, d := range documents {
		all = append(all, d.JSON()...)
	}
	return string(all)
}

func TestFormsOfOneFile(t *testing.T) {
	const text = "kind: A\nspec: {n1: 1, s: é😀}\n---\nkind: B\nspec: {n1: 2, s: é😀}\n"
	const a, b = `{"kind":"A","spec":{"n1":1,"s":"é😀"}}`, `{"kind":"B","spec":{"n1":2,"s":"é😀"}}`
	utf16 := func(order unicode.Endianness, text string) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	for name, form := range map[string]string{
		"plain":           text,
		"CRLF":            crlf,
		"CR":              strings.ReplaceAll(text, "\n", "\r"),
		"BOM":             "\ufeff" + text,
		"joined BOMs":     "\ufeff" + strings.Replace(text, "---", "\ufeff---", 1),
		"UTF-16LE":        utf16(unicode.LittleEndian, crlf),
		"UTF-16BE":        utf16(unicode.BigEndian, text),
		"empty documents": "---\n# nothing\n---\n" + text + "...\n---\n",
		"anchors":         "kind: List\nitems:\n- {kind: A, spec: &s {n1: 1, s: é😀}}\n- {kind: B, spec: {<<: [*s], n1: 2}}\n",
		"JSON values":     a + "\n" + b,
		"JSON array":      "[\n\t" + a + ",\n\t" + b + "]",
		"JSON List":       utf16(unicode.LittleEndian, `{"kind":"List","items":[`+a+","+b+"]}"),
		"JSON escapes":    strings.ReplaceAll(a+b, "😀", `\ud83d\ude00`),
		"JSON in YAML":    a + "\n---\n" + b,
	} {
		if got := read(t, form); got != a+b {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestScalarsAreReadAsKubectlDoes(t *testing.T) {
	for _, scalar := range []string{"yes", "off", "N", `"yes"`, "True", "~", "0x10", "010", "1_000", "1e3", "1.50", "'1'", "2025-01-01", "10Gi", "!!str 1", "!!str on", "sdb"} {
		want, err := yaml.YAMLToJSON([]byte("a: " + scalar))
		if got := read(t, "a: "+scalar); err != nil || got != string(want) {
			t.Errorf("%s: got %s, want %s (%v)", scalar, got, want, err)
		}
	}
}

func TestItemsOfABuiltInList(t *testing.T) {
	const want = `{"a":1,"apiVersion":"storage.k8s.io/v1","kind":"StorageClass"}`
	if got := read(t, "{kind: StorageClassList, apiVersion: storage.k8s.io/v1, items: [{a: 1}]}"); got != want {
		t.Errorf("got %s", got)
	}
}

func TestFaultsHaveTheirLines(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := range 60 {
		bomb += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i+1, i+1, i, i)
	}
	for text, want := range map[string]string{
		"a: b: c":                       "f: line 1: not valid YAML",
		"a: 1\n---\nb:\n\tc: 1":         "f: line 4: not valid YAML",
		"a:\n\tb: 1":                    "indent with spaces",
		"a:\u00a01\nb: 2":               "no-break space",
		"```yaml\na: 1":                 "remove Markdown's",
		"a: 1\r\nb: *nowhere":           "f: line 2: not valid YAML: unknown anchor",
		"kind: A\nspec: {}\nkind: B":    `f: line 3: "kind" is already given at line 1; if it starts another object, put ---`,
		"{\n\"a\": 1,\n\"a\": 2}":       `f: line 3: "a" is already given at line 2`,
		"a: 1\n# caf\xe9":               "f: line 2: not valid YAML: incomplete UTF-8",
		"a\x00:\x00":                    "f: line 1: not valid YAML: control characters",
		"a: 1\nb: \x1b[2J":              "f: line 2: not valid YAML: control characters",
		"a: 1\n---\nhello":              "f: line 3: this is plain text",
		"a: 1\nb: {{ .Values.b }}":      "f: line 2: a key must be text",
		"kind: List\nitems: {a: 1}":     "f: line 2: the items of a List must be a list",
		"a: 1\nb: {<<: null}":           "f: line 2: << must be followed by a map",
		"a: &a [1]\nb: {<<: [{}, *a]}":  "f: line 2: << must be followed by a map",
		"a: 1\nb: &b [*b]":              "f: line 2: the aliases expand",
		"a: 1\nb: &b {<<: *b}":          "f: line 2: the aliases expand",
		"a: 1\u0085---\u0085b: 2":       "f: line 3: kubectl would not see this object",
		`{"a": "\ud83d\ude00", "a": 1}`: `f: duplicate field "a"`,
		bomb:                            "the aliases expand",
		strings.Repeat("[", 20000) + strings.Repeat("]", 20000):                            "exceeded max depth",
		"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 20) + "]": "f: line 2: the aliases expand",
	} {
		if got := read(t, text); !strings.Contains(got, want) {
			t.Errorf("%.40q: got %.200s, want %s", text, got, want)
		}
	}
}

func TestLimits(t *testing.T) {
	const mebibyte = 1 << 20
	comment := "---\n" + strings.Repeat("#", mebibyte-5) + "\n"
	for text, want := range map[string]string{
		strings.Repeat(comment, 16):                                                "",
		strings.Repeat(comment, 16) + "#":                                          "f is larger than 16 MiB",
		"a: 1\n---\nb: [" + strings.Repeat("1,", 200_000) + "]":                    "f: line 2: this object is too large",
		"a: " + strings.Repeat("x", 5*mebibyte):                                    "f: line 1: this object is too large",
		"kind: Other\nitems:\n" + strings.Repeat("- {a: 1, b: 2}\n", 50_000):       "f: line 1: this object is too large",
		"kind: List\nitems:\n- a: 1\n- b: [" + strings.Repeat("1,", 200_000) + "]": "f: line 4: this object is too large",
		"kind: List\nitems:\n" + strings.Repeat("- {}\n", 100_002):                 "more than 100000 objects",
		`{"kind": "List", "items": [` + strings.Repeat("{},", 100_001) + "{}]}":    "more than 100000 objects",
		strings.Repeat("---\na: [1]\n", 100_002):                                   "more than 100000 objects",
		strings.Repeat("{a: ", 300) + strings.Repeat("}", 300):                     "nested more than 200 deep",
		"%TAG !a! b\u0085--- {a: !a!b c}":                                          "no %TAG directive",
	} {
		if got := read(t, text); !strings.Contains(got, want) || (want == "" && got != "") {
			t.Errorf("%.40q: got %.200s, want %s", text, got, want)
		}
	}
}

// TestLargeFilesAreReadInPieces gives each form three objects that are too large together, and expects their lines.
func TestLargeFilesAreReadInPieces(t *testing.T) {
	commas := strings.Repeat(",", 60_000)
	for name, form := range map[string]struct {
		head, item, between, tail string
		lines                     []int
	}{
		"documents":     {"", "kind: A\ns: '%s'\n", "---\n", "", []int{2, 5, 8}},
		"List":          {"apiVersion: v1\nitems:\n", "- kind: A\n  s: '%s'\n", "", "kind: List\n", []int{4, 6, 8}},
		"indented List": {"items:\n", "  - s: '%s'\n", "\n", "kind: AList\n", []int{2, 4, 6}},
		"JSON series":   {"", "{\"kind\": \"A\",\n\"s\": \"%s\"}", "\n", "", []int{2, 4, 6}},
		"JSON List":     {"{\"a\": [1], \"items\": [\n", `{"s": "%s"}`, ",\n", "\n], \"kind\": \"AList\"}", []int{2, 3, 4}},
	} {
		item := fmt.Sprintf(form.item, commas)
		documents, err := manifests.Read("f", strings.NewReader(form.head+item+form.between+item+form.between+item+form.tail))
		var lines []int
		for _, d := range documents {
			if d.Title() == "A" && d.Get("s").String() == commas {
				lines = append(lines, d.LineOf("s"))
			}
		}
		if err != nil || !slices.Equal(lines, form.lines) {
			t.Errorf("%s: got the lines %v and %v, want %v", name, lines, err, form.lines)
		}
	}
}
