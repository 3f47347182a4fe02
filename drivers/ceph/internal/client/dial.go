package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/model"
)

// Target is a cluster, and who to be in it.
type Target struct {
	// Monitors are host:port addresses, which may start with cephx.Legacy.
	Monitors []string
	// User has no "client." before it.
	User string
	Key  string
	// Options take precedence over the settings that the monitors hand out.
	Options []Option
}

// Option is one of Ceph's settings.
type Option struct{ Name, Value string }

// Timeouts make a connection's calls fail, where Ceph would wait for ever. Connections that carry a
// volume's data must not have them.
var Timeouts = []Option{{"rados_mon_op_timeout", "10"}, {"rados_osd_op_timeout", "15"}}

const connectSeconds = "5"

// Dial connects, or says what is in the way. It takes a few seconds at most.
func Dial(ctx context.Context, target Target, options ...Option) (*rados.Conn, error) {
	// librados backs off for seconds after a refused connection, and cannot tell one cause from another.
	if err := Reach(ctx, target.Monitors); err != nil {
		return nil, err
	}
	conn, err := rados.NewConnWithUser(target.User)
	if err != nil {
		return nil, err
	}
	base := []Option{
		{"mon_host", cephx.MonHost(target.Monitors)}, {"key", target.Key}, {"keyring", "/dev/null"},
		{"client_mount_timeout", connectSeconds}, {"mon_client_hunt_interval", "1"}, {"ms_async_op_threads", "2"},
		{"mon_client_ping_interval", model.MonitorPingSeconds}, {"mon_client_ping_timeout", model.MonitorLostSeconds},
		{"log_to_stderr", "false"}, {"err_to_stderr", "false"}, {"log_file", ""}, {"admin_socket", ""},
	}
	for _, option := range slices.Concat(target.Options, base, options) {
		// The cluster may have options that this library lacks.
		if err := conn.SetConfigOption(option.Name, option.Value); err != nil && !slices.Contains(target.Options, option) {
			return nil, fmt.Errorf("setting %s: %w", option.Name, err)
		}
	}
	// A connection that has failed to connect is freed by its finalizer.
	switch err := conn.Connect(); Errno(err) {
	case 0:
		return conn, err
	case syscall.ETIMEDOUT:
		return nil, errors.New("the monitors answer but have no quorum")
	case syscall.EACCES, syscall.EPERM:
		return nil, fmt.Errorf("the monitors refuse the key of client.%s: %w", target.User, err)
	default:
		return nil, fmt.Errorf("connecting to the monitors: %w", err)
	}
}

// Reach returns nil as soon as any monitor accepts a connection.
func Reach(ctx context.Context, monitors []string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	results := make(chan error, len(monitors))
	for _, address := range monitors {
		go func() {
			conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", strings.TrimPrefix(address, cephx.Legacy))
			if err == nil {
				_ = conn.Close()
			}
			results <- err
		}()
	}
	for range monitors {
		if <-results == nil {
			return nil
		}
	}
	return fmt.Errorf("no monitor can be reached at %s", strings.Join(monitors, ", "))
}

// IsMute implements Dialer. Each of Ceph's daemons starts a connection by sending its banner.
func (*Link) IsMute(ctx context.Context, address string) bool {
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", address)
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	if err = conn.SetDeadline(time.Now().Add(3 * time.Second)); err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	return errors.Is(err, os.ErrDeadlineExceeded)
}
