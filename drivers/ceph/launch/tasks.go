package launch

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"time"

	"keelson.dev/keelson/driver/steward"
	"keelson.dev/keelson/drivers/ceph/scrub"
)

// Examine is the part of Settings for reading what scrubs have found. Only Ceph's C++ interface can ask that.
type Examine struct {
	Entity string `json:"entity"`
	// Groups holds, for each placement group, the data chunks of its pool, or zero.
	Groups map[string]int `json:"groups"`
}

// ExamineGroups leaves a scrub.Finding for each placement group as its last message.
func ExamineGroups() error {
	settings, err := readSettings()
	if err != nil {
		return err
	}
	findings := map[string]scrub.Finding{}
	for group, dataChunks := range settings.Examine.Groups {
		// An OSD forgets a scrub's findings when the group peers again, and then answers with an error.
		if report, err := settings.Examine.read(group); err != nil {
			log.Printf("Placement group %s has no report: %v", group, err)
		} else {
			findings[group] = report.Judge(dataChunks)
		}
	}
	text, err := json.Marshal(findings)
	if err != nil {
		return err
	}
	return os.WriteFile(steward.TerminationLog, text, 0o644)
}

func (e *Examine) read(group string) (report scrub.Report, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "rados", "--name", e.Entity, "--conf", givenFile(ConfFile), "--keyring", givenFile(KeyringFile),
		"list-inconsistent-obj", group, "--format", "json")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &report)
	}
	return report, err
}

// Version checks that the image has the programs of a cluster, and leaves their version as its last message.
func Version() error {
	for _, program := range []string{"ceph-mon", "ceph-mgr", "ceph-osd", "ceph-bluestore-tool", "ceph"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("it has no %s", program)
		}
	}
	out, err := exec.Command("ceph-mon", "--version").Output()
	if err != nil {
		return fmt.Errorf("ceph-mon --version failed: %w", err)
	}
	return os.WriteFile(steward.TerminationLog, out, 0o644)
}
