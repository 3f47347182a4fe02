package launch

import (
	"path/filepath"
	"testing"
)

func TestAMonitorFoundsAgainOnlyAfterARestart(t *testing.T) {
	mark := filepath.Join(t.TempDir(), "founded")
	for start, founds := range []bool{true, false, true} {
		if err := checkFounding(mark); (err == nil) != founds {
			t.Errorf("start %d: got %v", start, err)
		}
	}
}
