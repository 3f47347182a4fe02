package cli_test

import (
	"strings"
	"testing"
)

const rookPool = `apiVersion: ceph.rook.io/v1
kind: CephBlockPool
metadata: {name: p, namespace: ns}
spec:
  replicated: {size: 2}
`

func TestConvert(t *testing.T) {
	withoutCluster(t)
	r := run(t, strings.NewReader(rookPool+"  \"odd\\e[2J\": 1\n"), "convert", "--verbose", "--cluster", "main", "-").prints("kind: Pool", "cluster: main", "replicas: 2")
	for _, want := range []string{"standard input:6: CephBlockPool p: spec.odd[2J: left out", "use `keelson takeover rook`"} {
		if !strings.Contains(r.err, want) {
			t.Errorf("%q is missing from:\n%s", want, r.err)
		}
	}
	run(t, nil, "convert", "--image", "mine:1", "--directory-size", "3Ti", "convert/testdata/early.yaml").prints("image: mine:1", "size: 3Ti")

	r = run(t, strings.NewReader(rookPool+"  mirroring: {enabled: true}\n"), "convert", "-")
	if r.code != 1 || r.out != "" || !strings.Contains(r.err, "error: standard input:6: CephBlockPool p: spec.mirroring.enabled") {
		t.Errorf("a refusal gives exit code %d, %q and %q", r.code, r.out, r.err)
	}
}

func TestBadManifests(t *testing.T) {
	withoutCluster(t)
	for _, c := range []struct{ line, input, message string }{
		{"convert", "", "at least 1"},
		{"convert absent.yaml", "", "absent.yaml: no such file"},
		{"convert .", "", "is a folder"},
		{"convert -", "", "nothing that can be converted"},
		{"convert -", "a: 1\nb: c: d", "standard input: line 2"},
		{"convert --directory-size big -", rookPool, "--directory-size"},
		{"plan", "", "filename"},
		{"plan -f -", "a: 1\nb: c: d", "standard input: line 2"},
		{"plan -f -", rookPool, "keelson convert"},
	} {
		run(t, strings.NewReader(c.input), strings.Fields(c.line)...).fails(c.message)
	}
}
