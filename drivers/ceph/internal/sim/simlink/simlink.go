// Package simlink connects the Ceph driver to a simulated Ceph. It owns both directions: the Connection over which
// the driver sends commands, and the reading of the files with which the driver describes a daemon.
package simlink

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/sim/monitors"
	"keelson.dev/keelson/drivers/ceph/internal/sim/process"
	"keelson.dev/keelson/drivers/ceph/launch"
)

// Monitors is a *sim.Cluster, or something that stands between it and the driver.
type Monitors interface {
	LogIn(addresses []string, entity, key string) error
	Command(request, input []byte) (out []byte, text string, err error)
}

// Connection behaves as a client.Link does, but that it tries to connect when it is used, not in the background.
type Connection struct {
	monitors Monitors

	mu      sync.Mutex
	targets []client.Target
	// key is empty while there is no connection, and failing is when the attempts to make one began.
	key     string
	failing time.Time
	closed  bool
}

// New returns a Connection that has yet to be aimed.
func New(monitors Monitors) *Connection { return &Connection{monitors: monitors} }

func (c *Connection) connect() (key string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return "", client.Unreachable(errors.New("the connection is closed"))
	}
	err = errors.New("the cluster has no monitor")
	for _, target := range c.targets {
		if c.key == "" {
			if err = c.monitors.LogIn(target.Monitors, "client."+target.User, target.Key); err == nil {
				c.key, c.failing = target.Key, time.Time{}
			}
		}
	}
	if c.key != "" {
		return c.key, nil
	}
	if c.failing.IsZero() {
		c.failing = time.Now()
	}
	return "", client.Unreachable(err)
}

// Send implements client.Connection.
func (c *Connection) Send(_ context.Context, request client.Request) ([]byte, string, error) {
	if _, err := c.connect(); err != nil {
		return nil, "", err
	}
	out, text, err := c.monitors.Command(request.JSON, request.Input)
	if errors.Is(err, monitors.ErrNoQuorum) {
		c.Reset()
		return nil, "", client.Unreachable(err)
	}
	return out, text, err
}

// Use succeeds without calling work, since the simulation holds no objects. So every pool seems to be empty.
func (c *Connection) Use(func(*rados.Conn) error) error {
	_, err := c.connect()
	return err
}

// Aim implements client.Connection.
func (c *Connection) Aim(targets ...client.Target) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.targets = targets
}

// Key implements client.Connection.
func (c *Connection) Key() string {
	// Without a connection the key is empty.
	key, _ := c.connect()
	return key
}

// DownFor implements client.Connection.
func (c *Connection) DownFor() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failing.IsZero() {
		return 0
	}
	return time.Since(c.failing)
}

// IsMute implements client.Connection. A simulated daemon either runs or has ended.
func (*Connection) IsMute(context.Context, string) bool { return false }

// Reset implements client.Connection.
func (c *Connection) Reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.key = ""
}

// Close implements client.Connection.
func (c *Connection) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
}

var keyLine = regexp.MustCompile(`key = (\S+)`)

// Launch reads a daemon's files as the helper in its pod does. The caller adds the size of an OSD's disk.
func Launch(files map[string][]byte, version string) (process.Daemon, launch.Settings, error) {
	var settings launch.Settings
	if err := json.Unmarshal(files[launch.PlanFile], &settings); err != nil {
		return process.Daemon{}, settings, fmt.Errorf("reading %s: %w", launch.PlanFile, err)
	}
	d, keyring := process.Daemon{Name: settings.Type + "." + settings.ID, Version: version}, string(files[launch.KeyringFile])
	if settings.Monitor != nil {
		if old, offered := files[launch.OldKeyringFile]; offered && !process.KnowsAES256K(version) {
			keyring = string(old)
		}
		d.Address, d.Keyring = settings.Monitor.Address, keyring
		for _, founder := range settings.Monitor.Founders {
			d.Founders = append(d.Founders, process.Monitor{Name: founder.Name, Address: founder.Address})
		}
		return d, settings, nil
	}
	// A gateway's key has another name than its daemon, and is not checked.
	if key := keyLine.FindStringSubmatch(keyring); key != nil && strings.Contains(keyring, "["+d.Name+"]") {
		d.Key = key[1]
	}
	if settings.OSD != nil {
		d.Disk = settings.OSD.UUID
	}
	for _, arg := range settings.Args {
		if name, ok := strings.CutPrefix(arg, "--mds-join-fs="); ok {
			d.Filesystem = name
		}
	}
	return d, settings, nil
}
