// Package local is an example of a driver. Its claims are folders in one node's directory, for pods on that node.
package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"

	"example.com/local/launch"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/folders"
	"keelson.dev/keelson/driver/steward"
	"keelson.dev/keelson/kit"
)

const name = "local"

// Driver is the operator's side. It keeps nothing in memory, so it is its own driver.System.
type Driver struct{}

func (Driver) Name() string          { return name }
func (Driver) DaemonTypes() []string { return []string{name} }
func (Driver) StorageDaemon() string { return name }
func (d Driver) Open() driver.System { return d }
func (Driver) Close()                {}

// CheckSpec keeps the core from claiming disks that would never be used.
func (Driver) CheckSpec(spec *v1alpha1.StorageClusterSpec) error {
	if slices.ContainsFunc(spec.Storage, func(s v1alpha1.Storage) bool { return s.Disks != nil }) || spec.Network.Mode == v1alpha1.PodNetwork {
		return kit.Stalled("NotOffered", "The driver local takes one directory, on the nodes' network")
	}
	return nil
}

func planOf(identity driver.Identity) (plan launch.Settings, err error) {
	return plan, json.Unmarshal(identity.State, &plan)
}

// Found gives each cluster a port of its own.
func (Driver) Found(_ *driver.Cluster, _ []driver.Node, others []driver.Identity) (string, json.RawMessage, error) {
	plan := launch.Settings{Format: launch.Format, Key: steward.NewKey(), Port: 21000}
	for _, other := range others {
		theirs, _ := planOf(other)
		plan.Port = max(plan.Port, theirs.Port+1)
	}
	state, err := json.Marshal(plan)
	return strings.ToLower(rand.Text()), state, err
}

// Plan chooses the first directory, and keeps to it.
func (Driver) Plan(_ context.Context, c *driver.Cluster, survey driver.Survey) (driver.Plan, error) {
	plan, refusal := planOf(c.Identity)
	if refusal != nil {
		return driver.Plan{}, refusal
	}
	for _, node := range survey.Nodes {
		for _, d := range node.Devices {
			if plan.Device == "" || plan.Device == d.ID {
				plan.Node, plan.Address, plan.Device, plan.Folder, plan.Size = node.Name, node.Address, d.ID, folders.In(d.Path, c.Name), d.Size.Value()
			} else if c.Spec.RetireActionFor(node.Name, d.ID) == "" {
				refusal = kit.Stalled("NotOffered", "The driver local uses one directory. Add the one on %s to spec.retire", node.Name)
			}
		}
	}
	state, err := json.Marshal(plan)
	return driver.Plan{State: state}, errors.Join(refusal, err)
}

// Retire gives up any directory but the one in use.
func (Driver) Retire(_ context.Context, c *driver.Cluster, nodes []driver.Node) ([]string, error) {
	plan, err := planOf(c.Identity)
	if err != nil {
		return nil, err
	}
	removed := []string{}
	for _, node := range nodes {
		for _, d := range node.Devices {
			if retired := c.Spec.RetireActionFor(node.Name, d.ID) != ""; retired && d.ID == plan.Device {
				err = kit.Stalled(driver.ReasonRetireRefused, "%s holds the only copy", node.Name)
			} else if retired {
				removed = append(removed, d.ID)
			}
		}
	}
	return removed, err
}

// Daemons gives the daemon the identity, which it keeps on its node for the day that Kubernetes is lost.
func (Driver) Daemons(_ context.Context, c *driver.Cluster, node driver.Node) ([]driver.Daemon, error) {
	plan, err := planOf(c.Identity)
	if err != nil || plan.Node != node.Name {
		return nil, err
	}
	pod := driver.NewPod(name, c.Spec.Image, []string{name, "start"}, "DAC_OVERRIDE", "FOWNER")
	pod.HostNetwork, pod.Containers[0].Resources = true, c.Resources(name, nil)
	driver.MountFolder(&pod, "data", plan.Folder, launch.Dir, false)
	driver.ProbePort(&pod, plan.Port)
	identity, err := c.Identity.Encode()
	return []driver.Daemon{{
		Type: name, ID: "a", Pod: pod, State: true, Standing: driver.Probed, Files: map[string][]byte{steward.PlanFile: c.Identity.State, driver.IdentityFile: identity},
	}}, err
}

// reach returns the daemon once it answers.
func reach(ctx context.Context, c *driver.Cluster) (launch.Settings, steward.Client, error) {
	plan, err := planOf(c.Identity)
	daemon := steward.Client{Address: net.JoinHostPort(plan.Address, strconv.Itoa(plan.Port)), Key: plan.Key}
	if err != nil || plan.Address == "" {
		return plan, daemon, cmp.Or(err, kit.Waiting("NoDirectory", "No node has a directory yet"))
	}
	_, err = steward.ListFolders.Call(ctx, daemon, steward.Folder{Filesystem: name})
	return plan, daemon, folders.Explain(err)
}

func (Driver) Join(ctx context.Context, c *driver.Cluster, _ driver.Node) error {
	_, _, err := reach(ctx, c)
	return err
}

func (Driver) Observe(ctx context.Context, c *driver.Cluster, _ []driver.Node) (driver.Health, error) {
	plan, _, err := reach(ctx, c)
	return driver.Health{Word: "Serving", Daemons: []v1alpha1.DaemonCount{{Type: name, Up: 1, Total: 1}}, NoRedundancy: "The data is only on " + plan.Node}, err
}

// There is nothing to set, a restart disturbs no mount, and the one daemon stays.

func (Driver) Configure(context.Context, *driver.Cluster, []driver.Node) error { return nil }

func (Driver) MayRestart(context.Context, *driver.Cluster, driver.Workload, []driver.Workload) error {
	return nil
}

func (Driver) Gone(context.Context, *driver.Cluster, driver.Workload) (bool, error) {
	return false, nil
}
