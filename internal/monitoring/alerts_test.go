//go:build apiserver

package monitoring

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/lab/supply"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAlerts(t *testing.T) {
	promtool, err := supply.Tool(t.Context(), "promtool")
	must(t, err)
	for _, line := range []string{"check rules --lint-fatal alerts.yaml", "check config scrape.yaml", "test rules testdata/alerts.yaml"} {
		if out, err := exec.Command(promtool, strings.Fields(line)...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", line, err, out)
		}
	}
	cases, err := os.ReadFile("testdata/alerts.yaml")
	must(t, err)
	spec, err := ruleSpec()
	must(t, err)
	for _, group := range spec.Groups {
		for _, rule := range group.Rules {
			if !strings.Contains(string(cases), `{alertname="`+rule.Alert+`"`) {
				t.Errorf("no case makes %s fire", rule.Alert)
			}
		}
	}
}
