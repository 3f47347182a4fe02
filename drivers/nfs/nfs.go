// Package nfs is the driver that serves one node's directory through NFS-Ganesha.
package nfs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/folders"
	"keelson.dev/keelson/driver/steward"
	"keelson.dev/keelson/drivers/nfs/model"
	"keelson.dev/keelson/drivers/nfs/server"
	"keelson.dev/keelson/kit"
)

const (
	name = model.Name
	// daemonID is that of the one server.
	daemonID = "a"
	// port is the Service's. Each cluster's server has two of its own from firstPort on, since clusters may share a node.
	port      = 2049
	firstPort = 20490
)

// Driver is the operator's side.
type Driver struct{ model.Driver }

// stateFormat 1 has no Transport.
const stateFormat = 2

type state struct {
	Format int         `json:"format"`
	Key    steward.Key `json:"key"`
	Port   int         `json:"port"`
	// Address is the Service's. Device is the directory that is served, once there is one, and Node its node.
	Address string `json:"address,omitempty"`
	Node    string `json:"node,omitempty"`
	Device  string `json:"device,omitempty"`
	Size    int64  `json:"size,omitempty"`
	// Transport is the one that the server is told to run.
	Transport server.Transport `json:"transport,omitempty"`
}

func decodeState(identity driver.Identity) (st state, err error) {
	if json.Unmarshal(identity.State, &st) != nil || st.Format < 1 || st.Format > stateFormat {
		err = errors.New("the cluster's state is damaged, or was written by a later version of Keelson")
	}
	return st, err
}

// Found implements driver.Driver.
func (Driver) Found(c *driver.Cluster, nodes []driver.Node, others []driver.Identity) (string, json.RawMessage, error) {
	if err := model.CheckNodes(nodes); err != nil {
		return "", nil, err
	}
	st := state{Format: stateFormat, Key: steward.NewKey(), Port: firstPort, Transport: server.TLS}
	for _, other := range others {
		if theirs, err := decodeState(other); err == nil {
			st.Port = max(st.Port, theirs.Port+2)
		}
	}
	encoded, err := json.Marshal(st)
	return uuid.NewString(), encoded, err
}

// Open implements driver.Driver.
func (Driver) Open() driver.System { return system{} }

type system struct{}

var _ interface {
	driver.File
	driver.Retirer
} = system{}

// Plan implements driver.System. The first directory stays the one that is served.
func (system) Plan(_ context.Context, c *driver.Cluster, survey driver.Survey) (plan driver.Plan, err error) {
	st, err := decodeState(c.Identity)
	if err != nil {
		return plan, err
	}
	var unused []string
	for _, node := range survey.Nodes {
		for _, device := range node.Devices {
			if st.Device == "" || st.Device == device.ID {
				st.Node, st.Device, st.Size = node.Name, device.ID, device.Size.Value()
			} else if c.Spec.RetireActionFor(node.Name, device.ID) == "" {
				unused = append(unused, node.Name+":"+device.Path)
			}
		}
	}
	for _, address := range survey.Addresses {
		st.Address = address.IP
	}
	if transport := nextTransport(st, survey.Nodes); transport != st.Transport {
		st.Format, st.Transport = stateFormat, transport
	}
	plan.Addresses = []driver.Address{{Type: name, ID: daemonID, IP: st.Address, Port: port, DaemonPort: int32(st.Port), StewardPort: int32(st.Port + 1)}}
	if plan.State, err = json.Marshal(st); len(unused) > 0 {
		err = kit.Stalled("NotOffered", "The driver nfs serves one directory, on %s, and does not use %s. Take that out of spec.storage, and add it to spec.retire", st.Node, kit.Names(unused))
	}
	return plan, err
}

// Retire implements driver.Retirer.
func (system) Retire(_ context.Context, c *driver.Cluster, nodes []driver.Node) ([]string, error) {
	st, err := decodeState(c.Identity)
	if err != nil {
		return nil, err
	}
	removed := []string{}
	for _, node := range nodes {
		for _, device := range node.Devices {
			switch {
			case c.Spec.RetireActionFor(node.Name, device.ID) == "":
			case device.ID == st.Device:
				err = kit.Stalled(driver.ReasonRetireRefused, "%s on %s holds the only copy, and the driver nfs cannot move it", device.Path, node.Name)
			default:
				removed = append(removed, device.ID)
			}
		}
	}
	return removed, err
}

// Daemons implements driver.System.
func (system) Daemons(_ context.Context, c *driver.Cluster, node driver.Node) ([]driver.Daemon, error) {
	st, err := decodeState(c.Identity)
	i := slices.IndexFunc(node.Devices, func(d v1alpha1.Device) bool { return d.ID == st.Device })
	if err != nil || i < 0 || st.Address == "" {
		return nil, err
	}
	// The server acts as each client's user, and opens files by their handles.
	pod := driver.NewPod(name, c.Spec.Image, []string{name, "start"}, "CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "MKNOD", "SETGID", "SETUID", "SETFCAP", "SETPCAP")
	pod.HostNetwork, pod.TerminationGracePeriodSeconds = c.Spec.Network.Mode != v1alpha1.PodNetwork, new(int64(5))
	pod.Containers[0].Resources = c.Resources(name, Driver{}.Requests(c.Spec.Profile, name))
	driver.MountFolder(&pod, "directory", folders.In(node.Devices[i].Path, c.Name), server.Dir, false)
	driver.ProbePort(&pod, st.Port)
	// The helper that a Plain cluster's node may still have reads only the first format.
	format := 1
	if st.Transport != server.Plain {
		format = server.Format
		// The steward puts NFS-Ganesha in a network namespace of its own. Kubernetes counts SYS_ADMIN as an escalation.
		security := pod.Containers[0].SecurityContext
		security.Capabilities.Add, security.AllowPrivilegeEscalation = append(security.Capabilities.Add, "SYS_ADMIN", "NET_ADMIN"), nil
	}
	plan, planErr := json.Marshal(server.Settings{
		Format: format, ClusterID: c.Identity.ID, DeviceID: st.Device, Key: st.Key, Port: st.Port, StewardPort: st.Port + 1, Transport: st.Transport,
	})
	identity, err := c.Identity.Encode()
	return []driver.Daemon{{
		Type: name, ID: daemonID, Pod: pod, State: true, Standing: driver.Probed, Files: map[string][]byte{steward.PlanFile: plan, driver.IdentityFile: identity},
		Revision: string(st.Transport),
	}}, errors.Join(planErr, err)
}

func (st state) steward() steward.Client {
	return steward.Client{Address: net.JoinHostPort(st.Address, strconv.Itoa(st.Port+1)), Key: st.Key}
}

func describe(ctx context.Context, c *driver.Cluster) (st state, found server.State, err error) {
	if st, err = decodeState(c.Identity); err != nil {
		return st, found, err
	}
	if st.Address == "" || st.Device == "" {
		return st, found, kit.Waiting("DaemonsStarting", "Waiting for the server's directory and its Service")
	}
	if found, err = server.Describe.Call(ctx, st.steward(), steward.None{}); err != nil {
		err = kit.Waiting("Unreachable", "The NFS server on %s is not serving: %v", st.Node, err)
	}
	return st, found, err
}

// Join implements driver.System.
func (system) Join(ctx context.Context, c *driver.Cluster, node driver.Node) error {
	if st, _, err := describe(ctx, c); st.Node == node.Name || st.Node == "" {
		return err
	}
	return nil
}

func (st state) space(found server.State) driver.Space {
	available := min(found.Space.Available, st.Size)
	return driver.Space{Total: st.Size, Used: st.Size - available, Available: available}
}

// Observe implements driver.System.
func (system) Observe(ctx context.Context, c *driver.Cluster, nodes []driver.Node) (driver.Health, error) {
	st, found, err := describe(ctx, c)
	health := driver.Health{
		Version: found.Version, Word: "Serving", Space: st.space(found), Daemons: []v1alpha1.DaemonCount{{Type: name, Up: 1, Total: 1}},
		NoRedundancy: fmt.Sprintf("There is no redundancy: the data is only on %s, is out of reach while that is down, and is lost with its disk", st.Node),
		Devices:      map[string]v1alpha1.DeviceUse{st.Device: {Daemon: name + "." + daemonID, Up: true, Percent: int32(100 - found.Space.Available*100/max(found.Space.Total, 1))}},
	}
	if found.Space.Available < found.Space.Total/20 {
		health.Problems = []driver.Problem{{Code: "NEARLY_FULL", Message: "The directory's filesystem on " + st.Node + " is over 95% full. No stored data is at risk, but writes fail once it is full. Free space there"}}
	}
	health.Problems = append(health.Problems, exposure(found.Transport, nodes)...)
	return health, err
}

// Configure implements driver.System.
func (system) Configure(context.Context, *driver.Cluster, []driver.Node) error { return nil }

// MayRestart implements driver.System. With one server, no moment is better than another: clients wait.
func (system) MayRestart(_ context.Context, c *driver.Cluster, daemon driver.Workload, _ []driver.Workload) error {
	if c.Spec.Upgrade.Paused && daemon.Image != c.Spec.Image {
		return kit.Waiting("UpgradePaused", "spec.upgrade.paused is set")
	}
	return nil
}

// Gone implements driver.System.
func (system) Gone(context.Context, *driver.Cluster, driver.Workload) (bool, error) {
	return false, nil
}

// Close implements driver.System.
func (system) Close() {}
