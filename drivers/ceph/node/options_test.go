package node

import (
	"strings"
	"testing"

	"keelson.dev/keelson/driver"
)

func TestOptionsForTheUserspaceClient(t *testing.T) {
	for options, want := range map[string]string{
		"ms_mode=secure,rasize=0,nowsync": "--ms_client_mode|secure",
		"ms_mode=prefer-crc,max_read=1":   "--ms_client_mode|crc secure|-o|max_read=1",
		"relatime,noexec,max_read=1,ro":   "-o|ro,noexec,max_read=1",
		"ms_mode=legacy,typo":             "-o|ms_mode=legacy,typo",
	} {
		if got := strings.Join(fuseArgs(strings.Split(options, ",")), "|"); got != want {
			t.Errorf("%s: got %s, want %s", options, got, want)
		}
	}
}

func TestTheKernelsCounters(t *testing.T) {
	got := parseSizes("item total avg_sz(bytes) min_sz(bytes) max_sz(bytes) total_sz(bytes)\n-----\nread 2 15 10 20 30\nwrite 1 7 7 7 7\ncopyfrom 9 9 9 9 81\n")
	if want := (driver.IOCount{Reads: 2, ReadBytes: 30, Writes: 1, WrittenBytes: 7}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
