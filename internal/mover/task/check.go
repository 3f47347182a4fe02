package task

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
	mount "k8s.io/mount-utils"
	utilexec "k8s.io/utils/exec"
)

// Exit codes of the programs that check filesystems.
const (
	// e2fsckUncorrected is the lowest that does not mean that the filesystem is sound now.
	e2fsckUncorrected = 4
	// e2fsckNoSuperblock also means that it has found no spare one.
	e2fsckNoSuperblock = 8
	xfsRepairDirtyLog  = 2
)

// formatOf returns the type of the filesystem on a device, or nothing.
func formatOf(device string) (string, error) {
	return mount.NewSafeFormatAndMount(mount.NewWithoutSystemd(""), utilexec.New()).GetDiskFormat(device)
}

// check repairs the ext4 or XFS on a device, and agrees to every repair. The caller has taken a snapshot.
func check(device string, out io.Writer) error {
	found, err := formatOf(device)
	if err != nil {
		return err
	}
	run := func(program string, args ...string) (int, error) {
		cmd := exec.Command(program, append(args, device)...)
		cmd.Stdout, cmd.Stderr = out, out
		var exit *exec.ExitError
		if err := cmd.Run(); errors.As(err, &exit) && exit.Exited() {
			return exit.ExitCode(), nil
		} else if err != nil {
			return 0, fmt.Errorf("%s: %w", program, err)
		}
		return 0, nil
	}
	if found != "" && found != "ext4" && found != "xfs" {
		return fmt.Errorf("the volume holds %s, and only ext4 and XFS can be checked", found)
	}
	// Without a superblock the type is unknown, and each program looks for a spare one of its own.
	if found != "xfs" {
		switch code, err := run("e2fsck", "-f", "-y"); {
		case err != nil || code < e2fsckUncorrected:
			return err
		case found != "" || code != e2fsckNoSuperblock:
			return fmt.Errorf("e2fsck could not repair the filesystem, and exited with %d", code)
		}
	}
	code, err := run("xfs_repair")
	if code == xfsRepairDirtyLog {
		// Dropping the log loses the latest changes, so it is the last resort.
		var drop []string
		if replayLog(device) != nil {
			drop = []string{"-L"}
		}
		code, err = run("xfs_repair", drop...)
	}
	if code != 0 {
		return fmt.Errorf("xfs_repair could not repair the filesystem, and exited with %d", code)
	}
	return err
}

func replayLog(device string) error {
	dir, err := os.MkdirTemp("", "replay-")
	if err != nil {
		return err
	}
	if err := unix.Mount(device, dir, "xfs", 0, "nouuid"); err != nil {
		return err
	}
	return unix.Unmount(dir, 0)
}
