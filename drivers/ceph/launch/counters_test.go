package launch

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestOnlyTheEpochOfAKnownMapIsChanged(t *testing.T) {
	file, encoded := filepath.Join(t.TempDir(), "fsmap"), []byte{8, 6, 5, 0, 0, 0, 7, 0, 0, 0, 9}
	if err := os.WriteFile(file, encoded, 0o600); err != nil {
		t.Fatal(err)
	}
	if renumberMap(file, 6, 1) == nil {
		t.Error("a map with another epoch was changed")
	}
	err := renumberMap(file, 7, 0x04030201)
	got, readErr := os.ReadFile(file)
	if err := errors.Join(err, readErr); err != nil || !bytes.Equal(got, []byte{8, 6, 5, 0, 0, 0, 1, 2, 3, 4, 9}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAnUnusedEpochFitsWhateverTheClockSays(t *testing.T) {
	for year := 1970; year < 2200; year++ {
		if epoch := unusedEpoch(time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)); epoch < 1e8 || epoch > math.MaxInt32-1e8 {
			t.Errorf("in %d it is %d", year, epoch)
		}
	}
}
