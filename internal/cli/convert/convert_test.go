package convert

import (
	stdcmp "cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"
	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/internal/cli/convert/input"
	"keelson.dev/keelson/internal/cli/manifests"
)

var update = flag.Bool("update", false, "write testdata/*.want from what the converter gives")

var defaults = Options{DirectorySize: resource.MustParse("10Gi")}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func convertText(t *testing.T, text string, options Options) (Result, string) {
	t.Helper()
	documents, err := manifests.Read("in", strings.NewReader(text))
	must(t, err)
	result, err := Convert(t.Context(), documents, options)
	must(t, err)
	printed, err := manifests.YAML(result.Objects)
	must(t, err)
	return result, string(printed)
}

func inputs(t testing.TB) map[string]string {
	names, err := filepath.Glob("testdata/*.yaml")
	if err != nil || len(names) == 0 {
		t.Fatalf("no input in testdata: %v", err)
	}
	texts := map[string]string{}
	for _, name := range names {
		text, err := os.ReadFile(name)
		must(t, err)
		texts[name] = string(text)
	}
	return texts
}

func TestConversions(t *testing.T) {
	for name, text := range inputs(t) {
		result, got := convertText(t, text, defaults)
		for _, note := range result.Notes {
			got += fmt.Sprintln([]string{"#", "# decide:", "# error:"}[note.Weight], note)
		}
		if len(result.Objects) == 0 || strings.Contains(got, "hunter2") {
			t.Errorf("%s is refused, or its password is printed:\n%s", name, got)
		}
		wanted := strings.TrimSuffix(name, ".yaml") + ".want"
		if *update {
			must(t, os.WriteFile(wanted, []byte(got), 0o644))
		}
		want, err := os.ReadFile(wanted)
		must(t, err)
		if diff := cmp.Diff(string(want), got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

// TestNothingIsDroppedSilently adds an unknown field to each map in turn. It must be printed or named,
// unless a note already leaves out a field that it is in.
func TestNothingIsDroppedSilently(t *testing.T) {
	for name, text := range inputs(t) {
		var roots []*yaml.Node
		for part := range strings.SplitSeq(text, "\n---\n") {
			var document yaml.Node
			must(t, yaml.Unmarshal([]byte(part), &document))
			if root := document.Content[0]; !strings.Contains(part, "kind: List") {
				roots = append(roots, root)
			}
		}
		for _, root := range roots {
			eachMap(root, "", func(m *yaml.Node, path string) {
				m.Content = append(m.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: "novel"}, &yaml.Node{Kind: yaml.ScalarNode, Value: "x"})
				changed, err := yaml.Marshal(roots)
				must(t, err)
				m.Content = m.Content[:len(m.Content)-2]
				result, printed := convertText(t, string(changed), defaults)
				documents, err := manifests.Read("in", strings.NewReader(string(changed)))
				must(t, err)
				title := stdcmp.Or(documents[slices.Index(roots, root)].Title(), "values")
				if !strings.Contains(printed, "novel") && !slices.ContainsFunc(result.Notes, func(n input.Note) bool {
					leftOut := strings.Contains(n.Text, "left out") || strings.HasPrefix(n.Text, "not converted")
					return strings.Contains(n.String(), "novel") || (leftOut && n.Object == title && strings.HasPrefix(path, n.Field))
				}) {
					t.Errorf("%s: %s: nothing is said of %s.novel", name, title, path)
				}
			})
		}
	}
}

func eachMap(n *yaml.Node, path string, visit func(*yaml.Node, string)) {
	if n.Kind == yaml.MappingNode {
		visit(n, path)
	}
	for i, child := range n.Content {
		if n.Kind == yaml.SequenceNode {
			eachMap(child, fmt.Sprintf("%s[%d]", path, i), visit)
		} else if i%2 == 1 {
			eachMap(child, strings.TrimPrefix(path+"."+n.Content[i-1].Value, "."), visit)
		}
	}
}
