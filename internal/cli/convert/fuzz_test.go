package convert

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
	"pgregory.net/rapid"

	"keelson.dev/keelson/internal/cli/manifests"
	"keelson.dev/keelson/internal/cli/manifests/schema"
)

// checkAnyInput holds for every text: it is refused with a line, or gives valid objects that can be read back.
func checkAnyInput(ctx context.Context, text string) error {
	documents, err := manifests.Read("in", strings.NewReader(text))
	if err != nil {
		if !strings.HasPrefix(err.Error(), "in: line ") {
			return fmt.Errorf("the error has no file and line: %w", err)
		}
		return nil
	}
	result, err := Convert(ctx, documents, defaults)
	if err != nil {
		return err
	}
	printed, err := manifests.YAML(result.Objects)
	if err != nil {
		return err
	}
	again, err := manifests.Read("out", strings.NewReader(string(printed)))
	if err != nil || len(again) != len(result.Objects) {
		return fmt.Errorf("%d objects read back as %d, with %v:\n%s", len(result.Objects), len(again), err, printed)
	}
	seen := map[string]bool{}
	for _, d := range again {
		kind, err := schema.Of(d.Get("kind").String())
		if err != nil {
			return err
		}
		name := d.Get("metadata").Get("namespace").String() + "/" + d.Title()
		if _, faults := kind.Admit(ctx, d.JSON(), nil); len(faults) > 0 || seen[name] {
			return fmt.Errorf("%s is there twice, or not valid: %v\n%s", name, faults, printed)
		}
		seen[name] = true
	}
	return nil
}

func seeds(t testing.TB) []string {
	texts := slices.Sorted(maps.Values(inputs(t)))
	for _, c := range refusals {
		texts = append(texts, c.input)
	}
	return texts
}

func FuzzConvert(f *testing.F) {
	for _, text := range seeds(f) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { must(t, checkAnyInput(t.Context(), text)) })
}

// TestAnyValueAnywhere reaches what the fuzzer seldom does, since most changes of a byte only break the YAML.
func TestAnyValueAnywhere(t *testing.T) {
	files := rapid.SampledFrom(slices.Sorted(maps.Values(inputs(t))))
	texts := rapid.OneOf(files, files, rapid.SampledFrom(seeds(t)))
	values := rapid.SampledFrom([]string{"null", "''", "x", "0", "1", "-1", "2147483647", "1e99", "true", "[]", "[null]", "[x]", "[{}]", "{}", `{"<<": x}`, "{x: [y]}", `"a\n\u0085 b"`})
	rapid.Check(t, func(r *rapid.T) {
		var text string
		for part := range strings.SplitSeq(texts.Draw(r, "file"), "\n---\n") {
			var document yaml.Node
			must(t, yaml.Unmarshal([]byte(part), &document))
			var all []*yaml.Node
			eachMap(document.Content[0], "", func(m *yaml.Node, _ string) { all = append(all, m) })
			if m := rapid.SampledFrom(all).Draw(r, "map"); len(m.Content) > 0 && rapid.Bool().Draw(r, "change") {
				var value yaml.Node
				must(t, yaml.Unmarshal([]byte(values.Draw(r, "value")), &value))
				m.Content[2*rapid.IntRange(0, len(m.Content)/2-1).Draw(r, "key")+1] = value.Content[0]
			}
			changed, err := yaml.Marshal(&document)
			must(t, err)
			text += "---\n" + string(changed)
		}
		if err := checkAnyInput(t.Context(), text); err != nil {
			r.Fatalf("%v\nfrom:\n%s", err, text)
		}
	})
}
