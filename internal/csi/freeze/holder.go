package freeze

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
)

const holderCommand = "hold-frozen"

// Files in a holder's folder. The agent writes the first, and the holder makes the others as it gets that far.
const (
	planFile   = "plan.json"
	frozenFile = "frozen"
	// thawedFile says that all was held until the agent released it, and endedFile only that nothing is frozen any more.
	thawedFile = "thawed"
	endedFile  = "ended"
)

// FIFREEZE and FITHAW from Linux's include/uapi/linux/fs.h.
const ioctlFreeze, ioctlThaw = 0xc0045877, 0xc0045878

// plan is what one holder freezes.
type plan struct {
	Filesystems []Filesystem `json:"filesystems"`
	// Cgroups are the folders of the pods to pause.
	Cgroups   []string `json:"cgroups"`
	FlushOnly bool     `json:"flushOnly,omitempty"`
}

// Filesystem is a block volume's mount.
type Filesystem struct {
	Path string `json:"path"`
	// Device is the number of the volume's device.
	Device uint64 `json:"device"`
}

func readPlan(dir string) (p plan, _ error) {
	text, err := os.ReadFile(filepath.Join(dir, planFile))
	if err == nil {
		err = json.Unmarshal(text, &p)
	}
	return p, err
}

// open fails if the volume is not mounted. The path would then lead to the node's own filesystem.
func (f Filesystem) open() (*os.File, error) {
	dir, err := os.Open(f.Path)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(dir.Fd()), &stat); err != nil || stat.Dev != f.Device {
		return nil, errors.Join(cmp.Or(err, fmt.Errorf("the volume is no longer mounted on %s", f.Path)), dir.Close())
	}
	return dir, nil
}

func control(dir *os.File, request uint) error {
	for {
		if err := unix.IoctlSetInt(int(dir.Fd()), request, 0); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// thaw is for after a holder has been killed. Whatever has gone, or is not frozen, needs nothing.
func (p plan) thaw() {
	for _, f := range p.Filesystems {
		if dir, err := f.open(); err == nil {
			_, _ = control(dir, ioctlThaw), dir.Close()
		}
	}
	for _, cgroup := range p.Cgroups {
		_ = setPaused(cgroup, false)
	}
}

// HolderCommand returns the hidden command of keelsond that a holder runs. It thaws when its standard input ends.
func HolderCommand() *cobra.Command {
	return &cobra.Command{
		Use: holderCommand + " FOLDER", Hidden: true, SilenceUsage: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM)
			defer stop()
			return errors.Join(hold(ctx, args[0], os.Stdin, holdAtMost), os.WriteFile(filepath.Join(args[0], endedFile), nil, 0o600))
		},
	}
}

var errReleased = errors.New("the request was withdrawn")

func hold(ctx context.Context, dir string, input io.Reader, limit time.Duration) error {
	p, err := readPlan(dir)
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	go func() {
		_, _ = io.Copy(io.Discard, input)
		end(errReleased)
	}()
	var mounts []*os.File
	for _, f := range p.Filesystems {
		mount, err := f.open()
		if err != nil {
			return err
		}
		defer func() { _ = mount.Close() }()
		// Most of the flushing is done here, while the applications still run.
		if err := unix.Syncfs(int(mount.Fd())); err != nil {
			return fmt.Errorf("flushing %s: %w", f.Path, err)
		}
		if !p.FlushOnly {
			mounts = append(mounts, mount)
		}
	}
	if !p.FlushOnly {
		defer time.AfterFunc(limit, func() { end(fmt.Errorf("they were thawed after the limit of %s", limit)) }).Stop()
	}

	// Each has a goroutine of its own, because a call can hang for as long as its storage does, and the others must still thaw.
	var freezing, thawing sync.WaitGroup
	failures := make(chan error, len(mounts)+len(p.Cgroups))
	keep := func(freeze, thaw func() error) {
		freezing.Add(1)
		thawing.Go(func() {
			err := context.Cause(ctx)
			if err == nil {
				err = freeze()
			}
			if err != nil {
				end(err)
			}
			if freezing.Done(); err == nil {
				<-ctx.Done()
				failures <- thaw()
			}
		})
	}
	// A process that waits for a frozen filesystem cannot be paused, so the pods come first.
	for _, cgroup := range p.Cgroups {
		keep(func() error { return pause(ctx, cgroup) }, func() error { return resume(cgroup) })
	}
	freezing.Wait()
	for _, mount := range mounts {
		keep(func() error { return describe(control(mount, ioctlFreeze)) }, func() error { return describe(control(mount, ioctlThaw)) })
	}
	if freezing.Wait(); ctx.Err() == nil {
		if err := os.WriteFile(filepath.Join(dir, frozenFile), nil, 0o600); err != nil {
			end(err)
		}
	}
	<-ctx.Done()
	thawing.Wait()
	close(failures)
	if err = context.Cause(ctx); errors.Is(err, errReleased) {
		err = nil
	}
	for failure := range failures {
		err = cmp.Or(err, failure)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, thawedFile), nil, 0o600)
}

func describe(err error) error {
	switch {
	case errors.Is(err, unix.EBUSY):
		return errors.New("something else has frozen a filesystem")
	case errors.Is(err, unix.EINVAL):
		return errors.New("something else has thawed a filesystem")
	}
	return err
}

// freezer names the files of a cgroup's freezer, in version 2 or 1 of cgroups, and what they hold.
type freezer struct{ control, on, off, state, paused string }

func freezerOf(cgroup string) freezer {
	if _, err := os.Stat(filepath.Join(cgroup, "cgroup.freeze")); err == nil {
		return freezer{"cgroup.freeze", "1", "0", "cgroup.events", "frozen 1"}
	}
	return freezer{"freezer.state", "FROZEN", "THAWED", "freezer.state", "FROZEN"}
}

func setPaused(cgroup string, paused bool) error {
	f := freezerOf(cgroup)
	value := f.off
	if paused {
		value = f.on
	}
	return os.WriteFile(filepath.Join(cgroup, f.control), []byte(value), 0)
}

func isPaused(cgroup string) bool {
	f := freezerOf(cgroup)
	state, _ := os.ReadFile(filepath.Join(cgroup, f.state))
	return strings.Contains(string(state), f.paused)
}

// pause returns once all of a pod's processes have stopped. If they do not, it lets them go on.
func pause(ctx context.Context, cgroup string) error {
	err := setPaused(cgroup, true)
	for err == nil && !isPaused(cgroup) {
		time.Sleep(time.Millisecond)
		err = context.Cause(ctx)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("pausing a pod: %w", err), setPaused(cgroup, false))
	}
	return nil
}

func resume(cgroup string) error {
	held := isPaused(cgroup)
	if err := setPaused(cgroup, false); err != nil || held {
		return err
	}
	return errors.New("something else has let a paused pod go on")
}
