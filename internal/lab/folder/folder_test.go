package folder

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

func claimed(t *testing.T) Owned {
	t.Helper()
	owned, err := Claim(filepath.Join(t.TempDir(), "lab"))
	if err != nil {
		t.Fatal(err)
	}
	return owned
}

func TestClaimRefusesAnothersFolder(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "thesis"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if _, err := Claim(dir); err == nil {
			t.Fatal("claimed a folder with a stranger's file")
		}
	}
}

func TestEmptyKeepsTheMarkAndFollowsNoLink(t *testing.T) {
	owned, outside := claimed(t), claimed(t)
	if err := errors.Join(os.Symlink(outside.Path(), owned.Path("link")), owned.Empty()); err != nil {
		t.Fatal(err)
	}
	for _, dir := range []Owned{owned, outside} {
		if entries, _ := os.ReadDir(dir.Path()); len(entries) != 1 || entries[0].Name() != marker {
			t.Errorf("%s holds %v", dir.Path(), entries)
		}
	}
}

func TestLockExcludes(t *testing.T) {
	owned := claimed(t)
	unlock, err := owned.Lock(t.Context(), func() { t.Error("waited for a free lock") })
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := owned.Lock(ctx, cancel); !errors.Is(err, context.Canceled) {
		t.Fatalf("a second lock gave %v", err)
	}
	if unlock, err = owned.Lock(t.Context(), unlock); err != nil {
		t.Fatal(err)
	}
	unlock()
}

func TestCachedBuildsOnceAndKeepsNoFailure(t *testing.T) {
	owned, failure := claimed(t), errors.New("no network")
	_, err := owned.Cached(t.Context(), "entry", func(dir string) error {
		return errors.Join(os.WriteFile(filepath.Join(dir, "half"), nil, 0o600), failure)
	})
	if !errors.Is(err, failure) {
		t.Fatalf("got %v", err)
	}
	var builds atomic.Int32
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			dir, err := owned.Cached(t.Context(), "entry", func(string) error { builds.Add(1); return nil })
			if entries, readErr := os.ReadDir(dir); err != nil || readErr != nil || len(entries) != 0 {
				t.Errorf("got %v, %v, %v", entries, err, readErr)
			}
		})
	}
	if callers.Wait(); builds.Load() != 1 {
		t.Errorf("built %d times", builds.Load())
	}
}
