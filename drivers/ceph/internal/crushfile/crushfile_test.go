package crushfile

import (
	"bytes"
	"os"
	"testing"
)

// crushtool 20.2.4 compiled the maps in testdata. They have classes, a bucket of each algorithm, a replicated rule,
// an erasure-coded one and gaps among the IDs. They differ only in their tries: 50 and 100, or 734 for both.
func sample(t *testing.T, name string) []byte {
	encoded, err := os.ReadFile("testdata/" + name + ".crush")
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestRaiseTries(t *testing.T) {
	usual, raised := sample(t, "default"), sample(t, "raised")
	if got, err := RaiseTries(usual, 734); err != nil || !bytes.Equal(got, raised) {
		t.Errorf("the map differs from crushtool's (%v)", err)
	}
	if got, err := RaiseTries(raised, 60); err != nil || !bytes.Equal(got, raised) {
		t.Errorf("higher numbers must stay (%v)", err)
	}
	if !bytes.Equal(usual, sample(t, "default")) {
		t.Error("the input has changed")
	}
}

func TestAShortMapIsRefused(t *testing.T) {
	usual, raised := sample(t, "default"), sample(t, "raised")
	last := len(usual) - 1
	for usual[last] == raised[last] {
		last--
	}
	for length := range last {
		if _, err := RaiseTries(usual[:length], 734); err == nil {
			t.Fatalf("the first %d bytes pass for a map", length)
		}
	}
}
