//go:build apiserver

// Package cephtest starts a small real Ceph for tests, with no Kubernetes: one monitor, one or more OSDs, and if
// asked a manager and a metadata server. They are the programs of the lab's Ceph image, and listen only on loopback.
//
// The daemons run in namespaces of their own and keep their files in memory; the OSDs' devices are sparse temporary
// files without a name. Nothing is left when the test's process ends, even if it is killed. This needs root, and a
// test that runs without root fails. A package's tests share one cluster:
//
//	var ceph = cephtest.Shared(cephtest.Options{})
//
//	func TestSomething(t *testing.T) {
//		c := ceph(t)
//		c.Mon(t, cephtest.Command{"prefix": "osd pool create", "pool": "fast"})
//	}
package cephtest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ceph/go-ceph/rados"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/internal/lab/supply"
)

// Options choose what runs. The zero value is Ceph 18 with one monitor and one OSD of 4 GiB.
type Options struct {
	// Release is 18 or 20.
	Release int
	// OSDs each have the class ssd and a CRUSH host of their own: osd.0 is in node1, and so on.
	OSDs    int
	OSDSize int64
	// Manager adds mgr.a, without which Ceph reports neither usage nor the states of placement groups.
	Manager bool
	// MetadataServer adds mds.a, which stands by until a test makes a filesystem.
	MetadataServer bool
}

// Ceph is a running cluster. A pool that a test makes has one replica and one placement group unless it asks for more.
type Ceph struct {
	FSID string
	// Monitor is the host:port address of mon.a.
	Monitor string
	// AdminKey is the key of client.admin, and Conn is a connection that uses it.
	AdminKey string
	Conn     *rados.Conn

	options    Options
	monitorKey string
	// unusedKey stands for the keys of the newer type, which an identity always holds.
	unusedKey string
	box       *sandbox
	// running holds, for each daemon's name, a channel that is closed when the daemon has ended.
	running sync.Map
}

// startTimeout is generous because tests share the machine.
const startTimeout = 5 * time.Minute

// Shared returns a function that starts a cluster at its first call and returns the same one at every call.
// That cluster runs until the test's process ends.
func Shared(options Options) func(testing.TB) *Ceph {
	once := sync.OnceValues(func() (*Ceph, error) { return start(options) })
	return func(t testing.TB) *Ceph {
		t.Helper()
		c, err := once()
		must(t, err)
		return c
	}
}

// Start returns a cluster that ends with the test, for a test that would disturb others.
func Start(t testing.TB, options Options) *Ceph {
	t.Helper()
	c, err := start(options)
	must(t, err)
	t.Cleanup(c.close)
	return c
}

func start(options Options) (*Ceph, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("a real Ceph needs root for its namespaces: use make test, or go test -exec hack/as-root.sh")
	}
	options.Release, options.OSDs = cmp.Or(options.Release, 18), cmp.Or(options.OSDs, 1)
	options.OSDSize = cmp.Or(options.OSDSize, 4<<30)
	root, err := supply.ImageRoot(context.Background(), fmt.Sprint("ceph:", options.Release))
	if err != nil {
		return nil, err
	}
	c := &Ceph{
		FSID: uuid.NewString(), AdminKey: cephx.NewKey(cephx.AES), options: options,
		monitorKey: cephx.NewKey(cephx.AES), unusedKey: cephx.NewKey(cephx.AES256K),
	}
	if c.Monitor, err = freeAddress(); err != nil {
		return nil, err
	}
	var devices []*os.File
	for range options.OSDs {
		device, err := os.CreateTemp("", "cephtest-")
		if err != nil {
			return nil, err
		}
		defer func() { _ = device.Close() }()
		if err := errors.Join(os.Remove(device.Name()), device.Truncate(options.OSDSize)); err != nil {
			return nil, err
		}
		devices = append(devices, device)
	}
	if c.box, err = openSandbox(root, devices); err != nil {
		return nil, err
	}
	if err := c.startDaemons(); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func (c *Ceph) startDaemons() error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	if err := c.startMonitor(ctx); err != nil {
		return err
	}
	if err := c.poll(ctx, "mon.a", func() (err error) {
		c.Conn, err = c.connect("admin", c.AdminKey)
		return err
	}); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for id := range c.options.OSDs {
		group.Go(func() error { return c.addOSD(ctx, id) })
	}
	if c.options.Manager {
		caps := cephx.Caps{Mon: "allow profile mgr", OSD: "allow *", MDS: "allow *"}
		group.Go(func() error { return c.addDaemon(ctx, "mgr.a", caps, "mgr stat", `"available":true`) })
	}
	if c.options.MetadataServer {
		caps := cephx.Caps{Mon: "allow profile mds", Mgr: "allow profile mds", OSD: "allow *", MDS: "allow"}
		group.Go(func() error { return c.addDaemon(ctx, "mds.a", caps, "fs dump", `"up:standby"`) })
	}
	return group.Wait()
}

func (c *Ceph) close() {
	if c.Conn != nil {
		c.Conn.Shutdown()
	}
	c.box.close()
}

func (c *Ceph) connect(user, key string) (*rados.Conn, error) {
	// librados backs off for seconds after a refused connection.
	probe, err := net.Dial("tcp", c.Monitor)
	if err != nil {
		return nil, err
	}
	_ = probe.Close()
	conn, err := rados.NewConnWithUser(user)
	if err != nil {
		return nil, err
	}
	for name, value := range map[string]string{
		"mon_host": cephx.Vector(c.Monitor), "key": key, "keyring": "/dev/null", "log_file": "", "admin_socket": "",
		"client_mount_timeout": "60", "rados_mon_op_timeout": "120", "rados_osd_op_timeout": "120",
	} {
		if err := conn.SetConfigOption(name, value); err != nil {
			return nil, fmt.Errorf("setting %s: %w", name, err)
		}
	}
	if err := conn.Connect(); err != nil {
		return nil, fmt.Errorf("connecting as client.%s: %w", user, err)
	}
	return conn, nil
}

// Connect returns another connection, which ends with the test. user has no "client." before it.
func (c *Ceph) Connect(t testing.TB, user, key string) *rados.Conn {
	t.Helper()
	conn, err := c.connect(user, key)
	must(t, err)
	t.Cleanup(conn.Shutdown)
	return conn
}

// Command is a command's prefix and its arguments by name. Its format is json unless it names another.
type Command map[string]any

// Mon sends a command to the monitor as client.admin and returns the answer.
func (c *Ceph) Mon(t testing.TB, command Command) []byte {
	t.Helper()
	answer, err := c.send(command, nil)
	must(t, err)
	return answer
}

func (c *Ceph) send(command Command, input []byte) ([]byte, error) {
	complete := Command{"format": "json"}
	maps.Copy(complete, command)
	encoded, err := json.Marshal(complete)
	if err != nil {
		return nil, err
	}
	answer, status, err := c.Conn.MonCommandWithInputBuffer(encoded, input)
	if err != nil {
		return nil, fmt.Errorf("%v: %w: %s", command["prefix"], err, status)
	}
	return answer, nil
}

// Run runs one of the image's programs, such as ceph, rbd or rados, as client.admin and returns its output.
func (c *Ceph) Run(t testing.TB, args ...string) string {
	t.Helper()
	out, err := c.Try(t.Context(), args...)
	must(t, err)
	return out
}

// Try is Run for a program that may fail.
func (c *Ceph) Try(ctx context.Context, args ...string) (string, error) {
	return c.box.run(ctx, args...)
}

// OnPath lets the code under test run one of the image's programs by its name.
func (c *Ceph) OnPath(t testing.TB, program string) {
	t.Helper()
	folder, line := t.TempDir(), strings.Join(c.box.command(t.Context(), program).Args, " ")
	script := fmt.Sprintf("#!/bin/sh\nexec env -i %s %s \"$@\"\n", strings.Join(environment, " "), line)
	must(t, os.WriteFile(filepath.Join(folder, program), []byte(script), 0o700))
	t.Setenv("PATH", folder+":"+os.Getenv("PATH"))
}

// NewUser makes client.NAME with the given capabilities and returns its key.
func (c *Ceph) NewUser(t testing.TB, name string, caps cephx.Caps) string {
	t.Helper()
	var answer struct{ Key string }
	command := Command{"prefix": "auth get-or-create-key", "entity": "client." + name, "caps": caps.Pairs()}
	must(t, json.Unmarshal(c.Mon(t, command), &answer))
	return answer.Key
}

// Kill ends a daemon, such as osd.1, as a crash would.
func (c *Ceph) Kill(t testing.TB, daemon string) {
	t.Helper()
	c.Signal(t, daemon, "KILL")
	<-c.ended(daemon)
}

// Spawn runs one of the image's programs as a daemon with a name of the test's choice. files are written first.
func (c *Ceph) Spawn(t testing.TB, daemon string, files map[string][]byte, line ...string) {
	t.Helper()
	for path, text := range files {
		must(t, c.box.write(path, text))
	}
	// Not every program writes its own pid file. The shell stays, because nsenter would stop for good along with its child.
	must(t, c.spawn(daemon, append([]string{"sh", "-c", `"$@" --foreground & echo $! >"$0"; wait`, pidFile(daemon)}, line...)))
	t.Cleanup(func() {
		if log, err := os.ReadFile(c.box.hostPath("/var/log/" + daemon)); err == nil && t.Failed() {
			t.Logf("%s:\n%s", daemon, log[max(0, len(log)-4000):])
		}
	})
}

// Signal sends a daemon a signal, such as STOP.
func (c *Ceph) Signal(t testing.TB, daemon, signal string) {
	t.Helper()
	pid, err := os.ReadFile(c.box.hostPath(pidFile(daemon)))
	must(t, err)
	c.Run(t, "kill", "-"+signal, strings.TrimSpace(string(pid)))
}

// Revive starts a daemon that was killed. It does not wait for the daemon to serve.
func (c *Ceph) Revive(t testing.TB, daemon string) {
	t.Helper()
	must(t, c.launch(daemon))
}

// Identity returns what the operator would have stored about this cluster, so that the driver can be pointed at it.
func (c *Ceph) Identity() driver.Identity {
	host, port, _ := net.SplitHostPort(c.Monitor)
	state := fmt.Sprintf(`{"format":1,"image":"keelson.local/ceph:%d","formed":true,"keyType":"aes",
		"keys":{"aes":{"mon":%q,"admin":%q},"aes256k":{"mon":%q,"admin":%q}},"port":%s,"named":1,"managers":["node1"],
		"monitors":[{"name":"a","node":"node1","address":"%s:%s","stored":true}]}`,
		c.options.Release, c.monitorKey, c.AdminKey, c.unusedKey, c.unusedKey, port, host, port)
	return driver.Identity{Cluster: "main", Driver: "ceph", ID: c.FSID, State: json.RawMessage(state)}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
