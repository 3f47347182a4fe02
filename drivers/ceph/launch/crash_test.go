package launch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func crash(t *testing.T, dir string, second int) {
	id := fmt.Sprintf("2026-01-02T03:04:%02dZ", second)
	folder := filepath.Join(dir, id)
	if err := errors.Join(os.Mkdir(folder, 0o700), os.WriteFile(filepath.Join(folder, "log"), nil, 0o600),
		os.WriteFile(filepath.Join(folder, "meta"), fmt.Appendf(nil, `{"timestamp":%q}`, id), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func posted(t *testing.T, dir string) (reports []string) {
	if err := postCrashes(dir, func(report []byte) error { reports = append(reports, string(report)); return nil }); err != nil {
		t.Fatal(err)
	}
	return reports
}

func TestCrashReportsAreKeptUntilPosted(t *testing.T) {
	dir := t.TempDir()
	for second := range 25 {
		crash(t, dir, second)
	}
	if err := trimCrashes(dir); err != nil {
		t.Fatal(err)
	}
	if logs, _ := filepath.Glob(dir + "/*/log"); len(logs) > 0 {
		t.Errorf("logs are kept: %v", logs)
	}
	if postCrashes(dir, func([]byte) error { return errors.New("no manager") }) == nil {
		t.Error("a failure is not reported")
	}
	if got := posted(t, dir); len(got) != mostReports || !strings.Contains(got[0], ":24Z") {
		t.Errorf("got %v, want the newest %d", got, mostReports)
	}
	if got := posted(t, dir); len(got) > 0 {
		t.Errorf("posted again: %v", got)
	}
}

func TestAnExceptionInAManagersModuleIsNoCrash(t *testing.T) {
	dir := t.TempDir()
	crash(t, dir, 0)
	exceptions := func() {
		for second := 1; second <= 2*mostReports; second++ {
			crash(t, dir, second)
			if err := os.WriteFile(crashReports(dir)[second], []byte(`{"mgr_module":"iostat"}`), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	exceptions()
	if err := trimCrashes(dir); err != nil {
		t.Fatal(err)
	}
	exceptions()
	if got := posted(t, dir); len(got) != 1 || !strings.Contains(got[0], ":00Z") {
		t.Errorf("got %v, want only the crash", got)
	}
}

func TestOnlyACrashOnADetachedDiskIsArchived(t *testing.T) {
	dir := t.TempDir()
	for i, c := range []struct {
		attachment string
		archived   bool
	}{{"8:16 3", false}, {"8:16 3", false}, {"8:16 9", true}, {"8:16 9", false}} {
		crash(t, dir, i)
		if err := noteAttachment(dir, c.attachment); err != nil {
			t.Fatal(err)
		}
		if got := posted(t, dir); len(got) != 1 || strings.Contains(got[0], "archived") != c.archived {
			t.Errorf("start %d: got %v", i, got)
		}
	}
}
