// Package glusterfs is the driver for GlusterFS. A Filesystem is one replicated volume, and a claim a folder
// in it with a quota. All that the driver knows of peers and volumes it reads from Gluster.
package glusterfs

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/google/uuid"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/folders"
	"keelson.dev/keelson/driver/steward"
	"keelson.dev/keelson/drivers/glusterfs/glusterd"
	"keelson.dev/keelson/drivers/glusterfs/model"
)

// Driver is the operator's side.
type Driver struct{ model.Driver }

// stateFormat 1 has no Transport.
const stateFormat = 2

// state says only where to find the daemons, and what Kubernetes says of their nodes.
type state struct {
	Format  int         `json:"format"`
	Key     steward.Key `json:"key"`
	Members []member    `json:"members"`
	// Transport is the one that the nodes are told to run. Bridged is true once all have had the bridge.
	Transport glusterd.Transport `json:"transport,omitempty"`
	Bridged   bool               `json:"bridged,omitempty"`
}

type member struct {
	Node string `json:"node"`
	// Address is the one by which Gluster knows the node, for good.
	Address string   `json:"address"`
	Zone    string   `json:"zone,omitempty"`
	Rack    string   `json:"rack,omitempty"`
	Devices []device `json:"devices"`
	// Joined is true once the node has been in the trusted pool. Only such a node is believed, or lets another in.
	Joined bool `json:"joined,omitempty"`
}

type device struct {
	ID    string `json:"id"`
	Size  int64  `json:"size"`
	Class string `json:"class"`
}

func decodeState(identity driver.Identity) (*state, error) {
	st := &state{}
	if json.Unmarshal(identity.State, st) != nil || st.Format < 1 || st.Format > stateFormat {
		return nil, errors.New("the cluster's state is damaged, or was written by a later version of Keelson")
	}
	return st, nil
}

func (st *state) member(node string) *member {
	if i := slices.IndexFunc(st.Members, func(m member) bool { return m.Node == node }); i >= 0 {
		return &st.Members[i]
	}
	return nil
}

func (st *state) steward(m *member) steward.Client {
	return steward.Client{Address: net.JoinHostPort(m.Address, strconv.Itoa(glusterd.StewardPort)), Key: st.Key}
}

// Found implements driver.Driver.
func (Driver) Found(*driver.Cluster, []driver.Node, []driver.Identity) (string, json.RawMessage, error) {
	encoded, err := json.Marshal(state{Format: stateFormat, Key: steward.NewKey(), Transport: glusterd.TLS})
	return uuid.NewString(), encoded, err
}

// Open implements driver.Driver.
func (Driver) Open() driver.System { return &system{answers: map[string]*answer{}} }

type system struct {
	mu sync.Mutex
	// answers are keyed by address.
	answers map[string]*answer
	// changes lets one pass at a time decide on, and make, a change to the volumes.
	changes sync.Mutex
}

var _ interface {
	driver.File
	driver.Retirer
	driver.Drainer
} = (*system)(nil)

// Close implements driver.System.
func (*system) Close() {}

// daemonID fits a label, whatever the node's name.
func daemonID(node string) string {
	if len(node) <= 40 && !strings.Contains(node, ".") {
		return node
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(node)))
}

// Daemons implements driver.System.
func (s *system) Daemons(ctx context.Context, c *driver.Cluster, node driver.Node) ([]driver.Daemon, error) {
	v, err := s.view(ctx, c)
	if err != nil || v.member(node.Name) == nil {
		return nil, err
	}
	pod, settings := driver.NewPod(model.DaemonType, c.Spec.Image, []string{model.DriverName, "start"}), glusterd.Settings{Format: glusterd.Format, ClusterID: c.Identity.ID, Key: v.Key, Links: map[string]string{}}
	if settings.Transport = v.transportOf(v.member(node.Name)); settings.Transport == glusterd.Plain {
		// The helper that such a node may still have reads only the first format.
		settings.Format = 1
	}
	pod.HostNetwork = true
	pod.Containers[0].Resources = c.Resources(model.DaemonType, Driver{}.Requests(c.Spec.Profile, model.DaemonType))
	// Bricks need the privilege too: for their trusted attributes, and the steward for its mounts.
	driver.MountDisks(&pod)
	driver.ProbePort(&pod, glusterd.StewardPort)
	for _, d := range node.Devices {
		switch {
		case d.Missing:
		case d.Disk != "":
			settings.Disks, settings.Links[d.ID] = append(settings.Disks, d.ID), d.Link
		default:
			settings.Directories = append(settings.Directories, d.ID)
			driver.MountFolder(&pod, "directory-"+d.ID, folders.In(d.Path, c.Name), path.Join(glusterd.DevicesDir, d.ID), false)
		}
	}
	encoded, planErr := json.Marshal(settings)
	identity, err := c.Identity.Encode()
	daemon := driver.Daemon{
		Type: model.DaemonType, ID: daemonID(node.Name), Pod: pod, State: true, Files: map[string][]byte{steward.PlanFile: encoded, driver.IdentityFile: identity},
		Revision: revision(settings, node.Devices),
	}
	if v.states[node.Name] != nil {
		daemon.Standing = driver.Serving
	}
	return []driver.Daemon{daemon}, errors.Join(planErr, err)
}

// revision restarts the daemon when its devices or its transport change, and when a disk is enlarged, since the
// daemon grows a disk's XFS as it starts. A disk's Growth stays once that is done, so no second restart follows.
func revision(settings glusterd.Settings, devices []v1alpha1.Device) string {
	text := fmt.Append(nil, settings.Disks, settings.Directories)
	for _, d := range devices {
		if d.Growth != nil && !d.Missing {
			text = fmt.Append(text, d.ID, d.Growth.ToBytes)
		}
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(text)) + string(settings.Transport)
}

// Gone implements driver.System.
func (*system) Gone(_ context.Context, c *driver.Cluster, w driver.Workload) (bool, error) {
	st, err := decodeState(c.Identity)
	return err == nil && st.member(w.Node) == nil && c.Spec.RetiresNode(w.Node), err
}
