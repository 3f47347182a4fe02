package task

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/mover/order"
)

// fetch makes the job's target like a snapshot on another site, which the pod mounts itself.
func (p Pod) fetch(ctx context.Context, orderFile string) error {
	text, err := os.ReadFile(orderFile)
	if err != nil {
		return err
	}
	var o order.Fetch
	if json.Unmarshal(text, &o) != nil || o.Format != order.Format {
		return errOtherVersion
	}
	i := slices.IndexFunc(p.Drivers, func(d driver.NodeDriver) bool { return d.Name() == o.Driver })
	if i < 0 {
		return errors.New("the agent's image has no driver " + o.Driver)
	}
	client, ok := p.Drivers[i].(driver.FileClient)
	if !ok {
		return errors.New("the driver " + o.Driver + " cannot mount files")
	}
	source, m := p.path(string(mover.Source)), o.Snapshot
	if m.Dir, err = os.MkdirTemp("/dev/shm", "mount-"); err != nil {
		return err
	}
	if err := os.MkdirAll(source, 0o700); err != nil {
		return err
	}
	// A process ends with the pod even while the link is cut, which the kernel's client need not.
	m.Client = v1alpha1.UserspaceClient
	if err = client.MountFiles(ctx, m, source, []string{"ro"}); errors.Is(err, exec.ErrNotFound) {
		m.Client = v1alpha1.KernelClient
		err = client.MountFiles(ctx, m, source, []string{"ro"})
	}
	if err != nil {
		return err
	}
	err = copyFiles(ctx, source, p.path(string(mover.Target)), &progress{out: p.Out})
	// A session that is not closed would keep the other site's servers waiting for it.
	return errors.Join(err, unix.Unmount(source, unix.MNT_DETACH), client.ReleaseFiles(ctx, m))
}
