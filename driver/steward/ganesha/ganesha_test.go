package ganesha

import (
	"strings"
	"testing"
)

func TestTheFlusherOptionIsWrittenOnlyWhereItIsKnown(t *testing.T) {
	for version, want := range map[string]bool{"5.9": false, "6.0": false, "6.1": true, "6.5": true, "7": true, "9.14": true} {
		text, err := Export{Server: "s", Port: 2049, Path: "/"}.config(version)
		if err != nil || strings.Contains(text, "%!") || strings.Contains(text, "allow_set_io_flusher_fail") != want {
			t.Errorf("for %s: %v\n%s", version, err, text)
		}
	}
}
