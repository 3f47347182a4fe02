package peer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ceph/go-ceph/rados"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// Remotes keeps a cluster's connection to the other site. The zero value is ready for use.
type Remotes struct {
	mu   sync.Mutex
	key  string
	ceph *client.Client
}

// Remote implements driver.Remote.
type Remote struct {
	noteReader
	login access.Access
}

// encrypted has a client refuse any connection that is not.
var encrypted = []client.Option{{Name: "ms_client_mode", Value: "secure"}, {Name: "ms_mon_client_mode", Value: "secure"}}

// Reach connects in the background, and anew if the key has changed.
func (r *Remotes) Reach(ownID string, secret map[string][]byte, addresses []string) (*Remote, error) {
	login, err := parseSecret(secret)
	if err != nil {
		return nil, kit.Stalled("SecretInvalid", "The Peer's Secret %v. Apply what `keelson peer invite` prints on the other site", err)
	} else if login.FSID == ownID {
		return nil, kit.Stalled("SecretInvalid", "The Peer's Secret is this cluster's own invitation. Apply it on the other site")
	}
	login.Monitors = slices.Compact(slices.Sorted(slices.Values(append(login.Monitors, addresses...))))
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.key != login.Key {
		r.close()
		r.key, r.ceph = login.Key, client.New(client.NewLink())
	}
	r.ceph.Aim(client.Target{Monitors: login.Monitors, User: login.User, Key: login.Key, Options: encrypted})
	return &Remote{noteReader{r.ceph.Reader}, login}, nil
}

// parseSecret is strict, because the entries go into configuration files and their names.
func parseSecret(secret map[string][]byte) (access.Access, error) {
	entry := func(name string) string { return strings.TrimSpace(string(secret[name])) }
	login := access.Access{FSID: entry("fsid"), User: entry("userID"), Key: entry("key"), Monitors: strings.Split(entry("monitors"), ",")}
	if id, err := uuid.Parse(login.FSID); err != nil || id.String() != login.FSID {
		return login, errors.New("has no cluster's ID in fsid")
	}
	if !cephx.IsKey(login.Key) || !strings.HasPrefix(login.User, userPrefix) || strings.Trim(login.User, "abcdefghijklmnopqrstuvwxyz0123456789.-") != "" {
		return login, errors.New("lacks userID or key, or they are damaged")
	}
	for _, address := range login.Monitors {
		if _, err := netip.ParseAddrPort(address); err != nil {
			return login, errors.New("has something other than addresses with ports in monitors")
		}
	}
	return login, nil
}

// Close ends the connection.
func (r *Remotes) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.close()
}

func (r *Remotes) close() {
	if r.ceph != nil {
		r.ceph.Close()
	}
	r.key, r.ceph = "", nil
}

func (r *Remote) ID() string { return r.login.FSID }

// Monitors are the addresses at which the cluster is found.
func (r *Remote) Monitors() []string { return r.login.Monitors }

// Entity is who this site is in the other's cluster.
func (r *Remote) Entity() string { return "client." + r.login.User }

func (r *Remote) Access(filesystem string) map[string]string {
	entries := map[string]string{access.FilesystemKey: filesystem, access.EncryptedKey: "true"}
	for name, value := range r.login.Encode() {
		entries[name] = string(value)
	}
	return entries
}

func (r *Remote) SendAnswer(ctx context.Context, text []byte) error {
	return inNamespace(ctx, r.ceph, func(pool *rados.IOContext) error { return pool.WriteFull(answerObject, text) })
}

// listener is a daemon in the OSD map or in a filesystem's.
type listener struct {
	Up     int `json:"up"`
	OSD    int `json:"osd"`
	Public struct {
		Vector []struct {
			Protocol string `json:"type"`
			Address  string `json:"addr"`
		} `json:"addrvec"`
	} `json:"public_addrs"`
}

// Check tries the addresses from where the operator runs. The metadata servers listen in the same range of ports as the OSDs.
func (r *Remote) Check(ctx context.Context) (monitors []string, _ error) {
	if err := client.Reach(ctx, r.login.Monitors); err != nil {
		// A connection that has been silent for long takes long to notice that the link is back.
		r.ceph.Reset()
		return nil, kit.Waiting(reasonUnreachable, "On the other site, %v", err)
	}
	monmap, monErr := client.NewRead[*model.MonMap]("mon dump").Get(ctx, r.ceph)
	if monErr != nil {
		return nil, explainRefusal(monErr, r.ceph)
	} else if monmap.FSID != r.ID() {
		return nil, kit.Stalled("SecretInvalid", "The monitors in the Peer's Secret are those of the cluster %s, and not of %s", monmap.FSID, r.ID())
	}
	osdmap, err := client.NewRead[struct{ OSDs []listener }]("osd dump").Get(ctx, r.ceph)
	daemons := map[string]string{}
	for _, mon := range monmap.Mons {
		monitors, daemons[mon.Address()] = append(monitors, mon.Address()), "mon."+mon.Name
	}
	for _, osd := range osdmap.OSDs {
		if osd.Up != 0 && len(osd.Public.Vector) > 0 {
			daemons[osd.Public.Vector[0].Address] = fmt.Sprint("osd.", osd.OSD)
		}
	}
	if silent := silentAmong(ctx, daemons); len(silent) > 0 {
		err = cmp.Or(err, kit.Waiting(reasonUnreachable, "These cannot be reached on the other site: %s. "+
			"Unless they are down, open the monitors' port and the TCP ports 6800 to 7568 to this site", kit.Names(silent)))
	}
	return monitors, err
}

const reasonUnreachable = "PeerUnreachable"

// explainRefusal also drops a session whose key has been revoked, which would otherwise linger.
func explainRefusal(err error, ceph *client.Reader) error {
	if client.IsDenied(err) || client.IsLoginRefused(err) {
		ceph.Reset()
		return kit.Stalled("KeyRefused", "The other site refuses the key. It has been rotated or revoked, so apply a new invitation")
	}
	return fmt.Errorf("on the other site: %w", err)
}

// silentAmong takes daemons' names by their addresses.
func silentAmong(ctx context.Context, daemons map[string]string) (silent []string) {
	var mu sync.Mutex
	var dialling errgroup.Group
	dialling.SetLimit(256)
	for address, name := range daemons {
		dialling.Go(func() error {
			conn, err := (&net.Dialer{Timeout: 3 * time.Second}).DialContext(ctx, "tcp", address)
			if err == nil {
				return conn.Close()
			}
			mu.Lock()
			defer mu.Unlock()
			silent = append(silent, name+" at "+address)
			return nil
		})
	}
	// A connection that fails to close has answered all the same.
	_ = dialling.Wait()
	return slices.Sorted(slices.Values(silent))
}
