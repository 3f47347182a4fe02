package local

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"example.com/local/launch"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/folders"
	"keelson.dev/keelson/driver/steward"
)

var _ driver.File = Driver{}

// EnsureFilesystem has nothing to make: the folder comes with the first claim.
func (Driver) EnsureFilesystem(_ context.Context, _ *driver.Cluster, fs *v1alpha1.Filesystem) error {
	return driver.RefuseFields(name, fs)
}

func (Driver) FilesystemDaemons(context.Context, *driver.Cluster, *v1alpha1.Filesystem) ([]driver.Daemon, error) {
	return nil, nil
}

// ObserveFilesystem tells the nodes, through Access, where the volumes are.
func (Driver) ObserveFilesystem(ctx context.Context, c *driver.Cluster, _ *v1alpha1.Filesystem) (driver.DataState, error) {
	plan, _, err := reach(ctx, c)
	return driver.DataState{
		Replicas: 1, Protection: "1 copy", NoRedundancy: true, SizesIgnored: true, Serving: true,
		Access: map[string][]byte{"node": []byte(plan.Node), "folder": []byte(plan.Folder)},
	}, err
}

func (Driver) ReleaseFilesystem(ctx context.Context, c *driver.Cluster, fs *v1alpha1.Filesystem) error {
	_, daemon, err := reach(ctx, c)
	if err == nil && fs.Spec.DeletionPolicy == v1alpha1.Delete {
		_, err = launch.Erase.Call(ctx, daemon, fs.Name)
	}
	return folders.Explain(err)
}

func (Driver) FileVolumes(c *driver.Cluster, fs *v1alpha1.Filesystem) driver.Volumes {
	return folders.Volumes{Filesystem: fs.Name, Steward: func(ctx context.Context) (steward.Client, int64, error) {
		plan, daemon, err := reach(ctx, c)
		return daemon, plan.Size, err
	}}
}

// NodeDriver is the agent's side.
type NodeDriver struct{ folders.Directories }

var _ driver.FileClient = NodeDriver{}

func (NodeDriver) Name() string { return name }

func (NodeDriver) Clients(context.Context) []v1alpha1.VolumeClient {
	return []v1alpha1.VolumeClient{{Driver: name, Kind: v1alpha1.FileVolume, Type: v1alpha1.KernelClient}}
}

// MountFiles binds the folder. A mount's source must lie in the caller's own namespace, so it is made in the node's.
func (NodeDriver) MountFiles(ctx context.Context, m driver.Mount, target string, options []string) error {
	if m.Access["node"] != m.Node {
		return fmt.Errorf("the volume is on %s, and only pods there can use it", m.Access["node"])
	}
	source := filepath.Join(m.Access["folder"], m.Parent, steward.VolumesDir, m.Name)
	if out, err := exec.CommandContext(ctx, "nsenter", "--target=1", "--mount", "--root", "mount", "-o", strings.Join(append(options, "bind"), ","), source, target).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func (NodeDriver) CheckFiles(driver.Mount) error { return nil }

func (NodeDriver) ReleaseFiles(context.Context, driver.Mount) error { return nil }
