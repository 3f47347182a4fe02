package program

import (
	"fmt"
	"slices"
	"testing"
)

func TestOnlyUnchangedPagesAreGivenBack(t *testing.T) {
	mapping := func(head string, own, swapped int) string {
		return fmt.Sprintf("%s\nRss: 8 kB\nAnonymous: %d kB\nSwap: %d kB\nVmFlags: rd\n", head, own, swapped)
	}
	got := unchangedFiles(mapping("1000-2000 r-xp 0 00:01 7 /bin/a", 0, 0) + mapping("2000-3000 r--p 0 00:01 7 /bin/a", 4, 0) +
		mapping("3000-4000 r--p 0 00:01 7 /bin/a", 0, 4) + mapping("4000-5000 rw-p 0 00:01 7 /bin/a", 0, 0) + mapping("5000-6000 r-xp 0 00:00 0 [vdso]", 0, 0))
	if want := []region{{0x1000, 0x2000}}; !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}
