package launch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"keelson.dev/keelson/driver/steward"
)

const (
	// CrashEntity is the holder of the key in CrashKeyringFile, which may only report crashes.
	CrashEntity      = "client.keelson.crash"
	CrashKeyringFile = "keyring.crash"

	// cephCrashDir is where a daemon writes its report. It is made a link to crashDir, since a pod's /dev/shm
	// outlives the container that has crashed.
	cephCrashDir = "/var/lib/ceph/crash"
	crashDir     = "/dev/shm/keelson-crash"
	// mostReports bounds what a daemon that keeps crashing holds in memory while no manager takes its reports.
	mostReports = 10
	// postTime ends before the shortest time limit of a liveness probe does, which is a gateway's.
	postTime = 10 * time.Second
)

// keepCrashes makes the daemon's next crash report outlive its container.
func keepCrashes() error {
	if target, _ := os.Readlink(cephCrashDir); target == crashDir {
		return nil
	}
	l := &launcher{}
	if err := l.findUser(); err != nil {
		return err
	}
	return errors.Join(l.mkdir(crashDir), os.RemoveAll(cephCrashDir), os.MkdirAll(filepath.Dir(cephCrashDir), 0o755), os.Symlink(crashDir, cephCrashDir))
}

// crashReports lists the reports in a folder, the oldest first: their folders' names start with the time.
func crashReports(dir string) []string {
	// The pattern is well formed.
	reports, _ := filepath.Glob(filepath.Join(dir, "*", "meta"))
	return reports
}

// dropModuleReports removes the reports of exceptions in a manager's Python modules. The manager has not crashed: it
// writes one for most modules at every start, and a module that has really failed shows as MGR_MODULE_ERROR.
func dropModuleReports(dir string) (err error) {
	for _, report := range crashReports(dir) {
		var fields struct {
			Module string `json:"mgr_module"`
		}
		if text, readErr := os.ReadFile(report); readErr == nil && json.Unmarshal(text, &fields) == nil && fields.Module != "" {
			err = errors.Join(err, os.RemoveAll(filepath.Dir(report)))
		}
	}
	return err
}

// trimCrashes keeps the newest reports, without the megabytes of log beside them, which the pod's log has too.
// No daemon may be running.
func trimCrashes(dir string) error {
	err := dropModuleReports(dir)
	reports := crashReports(dir)
	for i, report := range reports {
		if text, readErr := os.ReadFile(report); i < len(reports)-mostReports || readErr != nil || !json.Valid(text) {
			err = errors.Join(err, os.RemoveAll(filepath.Dir(report)))
		} else {
			err = errors.Join(err, os.RemoveAll(filepath.Join(filepath.Dir(report), "log")))
		}
	}
	return err
}

// prepareCrashReports never keeps a daemon from starting.
func prepareCrashReports() {
	if err := errors.Join(keepCrashes(), trimCrashes(crashDir)); err != nil {
		log.Printf("Crashes may go unreported: %v", err)
	}
	// The liveness probe posts reports, so that no start waits for a manager. A daemon that has left two has
	// not lived to see one.
	if len(crashReports(crashDir)) > 1 {
		reportCrashes()
	}
}

// reportCrashes leaves for its next call the reports that no manager takes.
func reportCrashes() {
	ctx, cancel := context.WithTimeout(context.Background(), postTime)
	defer cancel()
	// A monitor has the administrator's key, and is described without asking Ceph for another.
	login := []string{"--keyring", adminKeyring}
	if _, err := os.Stat(givenFile(steward.IdentityFile)); err != nil {
		login = []string{"--name", CrashEntity, "--keyring", givenFile(CrashKeyringFile)}
	}
	err := postCrashes(crashDir, func(report []byte) error {
		cmd := exec.CommandContext(ctx, "ceph", slices.Concat(login, []string{"--conf", givenFile(ConfFile), "crash", "post", "-i", "-"})...)
		cmd.Stdin, cmd.WaitDelay = bytes.NewReader(report), time.Second
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, bytes.TrimSpace(out))
		}
		return nil
	})
	if err != nil {
		log.Printf("A crash has yet to be reported: %v", err)
	}
}

func postCrashes(dir string, post func(report []byte) error) error {
	errs := dropModuleReports(dir)
	for _, path := range slices.Backward(crashReports(dir)) {
		report, err := os.ReadFile(path)
		if err == nil {
			err = post(report)
		}
		if err == nil {
			err = os.RemoveAll(filepath.Dir(path))
		}
		errs = errors.Join(errs, err)
	}
	return errs
}

// noteAttachment remembers which attachment of its disk an OSD runs on. If that has changed since the OSD
// crashed, the disk was taken from under it, which the StorageNode has reported. Such a crash is put on record
// as archived, and raises no warning of its own once the disk is back.
func noteAttachment(dir, attachment string) error {
	path := filepath.Join(dir, "attachment")
	last, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if reports := crashReports(dir); err == nil && string(last) != attachment && len(reports) > 0 {
		if err := archive(reports[len(reports)-1]); err != nil {
			return err
		}
	}
	return os.WriteFile(path, []byte(attachment), 0o644)
}

func archive(report string) error {
	text, err := os.ReadFile(report)
	if err != nil {
		return err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text, &fields); err != nil || fields["timestamp"] == nil {
		return fmt.Errorf("%s is damaged", report)
	}
	fields["archived"] = fields["timestamp"]
	if text, err = json.Marshal(fields); err != nil {
		return err
	}
	return os.WriteFile(report, text, 0o600)
}
