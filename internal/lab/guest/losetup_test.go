package guest

import (
	"strings"
	"testing"

	"keelson.dev/keelson/internal/lab/loop"
)

func TestParseAttach(t *testing.T) {
	for line, want := range map[string]attachRequest{
		"-f /volume":                              {file: "/volume"},
		"--find --show --direct-io /volume":       {"/volume", true, loop.Options{DirectIO: true}},
		"-rf /volume -o 512 --direct-io=off":      {"/volume", false, loop.Options{ReadOnly: true, Offset: 512}},
		"-f --sizelimit=8192 -b 4096 -- --volume": {"--volume", false, loop.Options{SizeLimit: 8192, SectorSize: 4096}},
		// These are for the real program.
		"": {}, "-f": {}, "-j /volume": {}, "-d /dev/loop3": {}, "/dev/loop3 /volume": {}, "--help": {},
	} {
		if got, ok := parseAttach(strings.Fields(line)); got != want || ok != (want.file != "") {
			t.Errorf("losetup %s: got %+v, %t", line, got, ok)
		}
	}
}
