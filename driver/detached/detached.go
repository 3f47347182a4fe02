// Package detached runs the userspace clients of volumes so that they keep running when the agent's container stops.
//
// The agent shares the node's PID namespace, so only the cgroup ties a child to the agent's container, and Start moves
// the child out of it. Each process has a directory of its own, through which a later agent finds it.
package detached

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// lockFile is locked for as long as the process lives. A PID could not show that, because PIDs are reused.
	lockFile = "process.lock"
	pidFile  = "process.pid"
	logFile  = "process.log"
	tick     = 10 * time.Millisecond
)

// Start starts the process for a directory, which can have only one. Its output goes to a file in that directory.
func Start(dir string, cmd *exec.Cmd) (err error) {
	lock, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := unix.FcntlFlock(lock.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return fmt.Errorf("an earlier client is still running: %w", err)
	}
	log, err := os.OpenFile(filepath.Join(dir, logFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	cmd.Stdout, cmd.Stderr, cmd.Dir = log, log, "/"
	cmd.ExtraFiles = append(cmd.ExtraFiles, lock)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := startAsFlusher(cmd); err != nil {
		return err
	}
	pid := strconv.Itoa(cmd.Process.Pid)
	// In a pod with processes of its own, as a job's has, nothing can outlast the first.
	if err = os.WriteFile(filepath.Join(dir, pidFile), []byte(pid), 0o600); err == nil && os.Getpid() != 1 {
		err = leaveCgroup(cgroupRoot, pid)
	}
	if err != nil {
		_ = cmd.Process.Kill()
	}
	go func() { _ = cmd.Wait() }()
	return err
}

// startAsFlusher tells the kernel that memory is freed by writing through the process, so that the process never waits
// for such writes when it needs memory itself. The mark belongs to a thread and is inherited, so only one that is set
// before the fork reaches all of the client's threads. It needs CAP_SYS_RESOURCE, and is done without where that is withheld.
func startAsFlusher(cmd *exec.Cmd) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if unix.Prctl(unix.PR_SET_IO_FLUSHER, 1, 0, 0, 0) == nil {
		defer func() { _ = unix.Prctl(unix.PR_SET_IO_FLUSHER, 0, 0, 0, 0) }()
	}
	return cmd.Start()
}

// cgroupRoot is the root of the node's cgroups, as the node's first process sees it.
const cgroupRoot = "/proc/1/root/sys/fs/cgroup"

func leaveCgroup(root, pid string) error {
	var targets []string
	if _, err := os.Stat(filepath.Join(root, "cgroup.controllers")); err == nil {
		// In the unified hierarchy, processes may live only in a leaf.
		leaf := filepath.Join(root, "keelson-clients")
		if err := os.MkdirAll(leaf, 0o755); err != nil {
			return err
		}
		targets = []string{filepath.Join(leaf, "cgroup.procs")}
	} else if targets, err = filepath.Glob(filepath.Join(root, "*", "cgroup.procs")); err != nil || len(targets) == 0 {
		return errors.Join(fmt.Errorf("the node has no cgroups under %s", root), err)
	}
	for _, target := range targets {
		if err := os.WriteFile(target, []byte(pid), 0o644); err != nil {
			return fmt.Errorf("moving the client out of the agent's cgroup: %w", err)
		}
	}
	return nil
}

// Running reports whether the directory's process is alive. If it cannot tell, it returns true.
func Running(dir string) bool {
	lock, err := os.Open(filepath.Join(dir, lockFile))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer func() { _ = lock.Close() }()
	probe := &unix.Flock_t{Type: unix.F_RDLCK}
	return unix.FcntlFlock(lock.Fd(), unix.F_OFD_GETLK, probe) != nil || probe.Type != unix.F_UNLCK
}

// Await waits until ready returns true. If the process exits first, or the context ends, the error quotes the last line
// that the process wrote.
func Await(ctx context.Context, dir string, ready func() bool) error {
	for !ready() {
		if !Running(dir) {
			return errors.New(LastWords(dir))
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("timed out: %s", LastWords(dir))
		case <-time.After(tick):
		}
	}
	return nil
}

// LastWords returns the last line that the process wrote.
func LastWords(dir string) string {
	text, _ := os.ReadFile(filepath.Join(dir, logFile))
	text = bytes.TrimSpace(text)
	if len(text) == 0 {
		return "the client gave no reason"
	}
	return string(text[bytes.LastIndexByte(text, '\n')+1:])
}

// Stop asks the process to exit, kills it if it has not done so after grace, and returns once it has gone.
func Stop(ctx context.Context, dir string, grace time.Duration) error {
	if !Running(dir) {
		return nil
	}
	text, err := os.ReadFile(filepath.Join(dir, pidFile))
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(string(text))
	if err != nil || pid <= 1 {
		return fmt.Errorf("%s is damaged", pidFile)
	}
	kill := time.Now().Add(grace)
	for asked := false; Running(dir); asked = true {
		if !time.Now().Before(kill) {
			_ = unix.Kill(-pid, unix.SIGKILL)
		} else if !asked {
			_ = unix.Kill(pid, unix.SIGTERM)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("the client, process %d, has not ended: %w", pid, ctx.Err())
		case <-time.After(tick):
		}
	}
	return nil
}

// Disown leaves the directory's process to exit by itself. Another process can then be started for the directory.
func Disown(dir string) error { return os.RemoveAll(filepath.Join(dir, lockFile)) }

// Check returns an error, with the process's last message, if the directory's process has died.
func Check(dir string) error {
	if !Running(dir) {
		return fmt.Errorf("its userspace client has died (last message: %s)", LastWords(dir))
	}
	return nil
}
