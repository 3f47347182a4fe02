package lab

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/lab/cgroup"
	"keelson.dev/keelson/internal/lab/control"
	"keelson.dev/keelson/internal/lab/guest"
	"keelson.dev/keelson/internal/lab/machine"
	"keelson.dev/keelson/internal/lab/process"
)

// The lab's program runs its long-lived parts under these first arguments.
const (
	roleHub     = "_hub"
	roleControl = "_control"
	roleBoot    = "_boot"
	roleInit    = "_init"
	roleRun     = "_run"
	roleMachine = "_machine"
	// roleServe is started by a unit in a virtual machine.
	roleServe = "_serve"
)

// RunRole plays the part that a command line of keelson-lab asks for, and reports false
// if it is a user's command.
func RunRole(args []string) (bool, error) {
	switch {
	case filepath.Base(args[0]) == "losetup":
		return true, guest.Losetup(args[1:])
	case len(args) == 2 && args[1] == roleInit && os.Getpid() == 1:
		return true, guest.Init()
	case len(args) == 2 && args[1] == roleServe:
		return true, machine.Serve()
	case len(args) < 3:
		return false, nil
	case args[1] == roleRun:
		return true, guest.Run(args[2:])
	}
	role, ok := map[string]func(dir string) error{
		roleHub:     runHub,
		roleControl: control.Run,
		roleMachine: machine.Run,
		roleBoot:    func(dir string) error { return guest.Boot(dir, roleInit) },
	}[args[1]]
	if !ok {
		return false, nil
	}
	if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
		return true, fmt.Errorf("the lab ended before it released this process: %w", err)
	}
	return true, role(args[2])
}

// daemon is a part of the lab that outlives the command that starts it.
type daemon struct {
	role, dir  string
	log        string
	namespaces uintptr
	cgroup     cgroup.Group
	files      []*os.File
	// prepare runs while the new process is still held back.
	prepare func(process.ID) error
}

// spawn holds the process back until it is in its cgroup and on record. If the caller is
// killed before that, the process ends by itself.
func (l *Lab) spawn(d daemon) error {
	if err := errors.Join(d.cgroup.Create(), os.MkdirAll(filepath.Dir(d.log), 0o755)); err != nil {
		return err
	}
	log, err := os.OpenFile(d.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()

	cmd := exec.Command(l.program(), d.role, d.dir)
	cmd.Dir, cmd.Env = "/", guest.Environment
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, d.files
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: d.namespaces}
	release, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	defer func() { _ = release.Close() }()
	if err := errors.Join(closeInherited(), cmd.Start()); err != nil {
		return fmt.Errorf("the lab needs to make namespaces: %w", err)
	}
	// Reaped only afterwards, so that the PID stays the child's throughout.
	defer func() { go func() { _ = cmd.Wait() }() }()
	id, err := process.Identify(cmd.Process.Pid)
	if err != nil {
		return err
	}
	if err := d.cgroup.Add(id.PID); err != nil {
		return err
	}
	if err := d.prepare(id); err != nil {
		return err
	}
	_, err = release.Write([]byte{0})
	return err
}

// closeInherited keeps a daemon from holding a pipe or a lock of whoever called the lab.
func closeInherited() error {
	return os.NewSyscallError("close_range", unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC))
}
