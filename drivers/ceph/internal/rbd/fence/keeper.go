package fence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/writer"
	"keelson.dev/keelson/drivers/ceph/internal/work"
	"keelson.dev/keelson/drivers/ceph/model"
)

// recordKey starts the key of a Record, which ends in the ID of its attachment.
const recordKey = "fence/"

func thisSecond() time.Time { return time.Now().UTC().Truncate(time.Second) }

// LockOut fences the client of an attachment that has ended, if it has not let go by itself. ended may be nil.
// io is that of the image.
func LockOut(ctx context.Context, ceph *client.Client, conn *rados.Conn, io *rados.IOContext, image writer.Image, ended *writer.Attachment) error {
	holder, err := image.Holder()
	if err != nil || holder == nil {
		return err
	}
	record := Record{Node: holder.Node, Addresses: holder.Addresses, Attached: thisSecond()}
	if ended != nil && ended.ID == holder.ID && !ended.Since.IsZero() {
		record.Attached = ended.Since
	}
	if ceph.IsGuest() {
		err = writeLedger(io, holder.ID, guestRecord{record, thisSecond()})
	} else {
		err = ceph.Do(ctx, client.SetRecord(recordKey+holder.ID, record))
	}
	if err != nil {
		return err
	}
	if err := writer.Blocklist(conn, holder.Addresses, Lasts); err != nil {
		return err
	}
	return image.Break(holder)
}

// readRecords returns the records by their attachments.
func readRecords(ctx context.Context, ceph *client.Reader) (map[string]Record, error) {
	all, readErr := ceph.Records(ctx)
	records, err := model.RecordsUnder[Record](all, recordKey)
	return records, cmp.Or(readErr, err)
}

// List returns the fences that wait for their node's word. It leaves out those that have been lifted and only linger.
func List(ctx context.Context, ceph *client.Reader) ([]driver.Fence, error) {
	records, err := readRecords(ctx, ceph)
	return standing(records), err
}

func standing(records map[string]Record) (fences []driver.Fence) {
	for _, id := range slices.Sorted(maps.Keys(records)) {
		if r := records[id]; r.Released.IsZero() && r.Node != "" {
			fences = append(fences, driver.Fence{Attachment: id, Node: r.Node, Attached: r.Attached, Address: hostOf(r.Addresses[0])})
		}
	}
	return fences
}

// hostOf returns the IP address in a client's address, such as v1:10.0.0.1:0/123.
func hostOf(clientAddress string) string {
	address, _, _ := strings.Cut(clientAddress, "/")
	for _, protocol := range []string{"v1:", "v2:", "any:"} {
		address = strings.TrimPrefix(address, protocol)
	}
	host, _, _ := net.SplitHostPort(address)
	return host
}

// Lift notes that a client has ended. The Keeper takes it off the blocklist once its last requests have arrived.
func Lift(ctx context.Context, ceph *client.Client, attachment string) error {
	records, err := readRecords(ctx, ceph.Reader)
	record, ok := records[attachment]
	if !ok || !record.Released.IsZero() {
		return err
	}
	record.Released = thisSecond()
	return ceph.Do(ctx, client.SetRecord(recordKey+attachment, record))
}

// Keeper ends one cluster's fences when their time has come. The zero value is ready for use.
type Keeper struct {
	job work.Queue
	// succeeded is when the job last did, and adopted when it last looked for unrecorded fences, in Unix seconds.
	succeeded, adopted atomic.Int64
}

const (
	// tendEvery keeps a busy cluster's reconciles from listing the monitors' sessions all the time.
	tendEvery  = 15 * time.Second
	adoptEvery = time.Hour
)

// Tend starts the work in the background, and returns the error of its last run unless that was only a wait.
func (k *Keeper) Tend(ctx context.Context, ceph *client.Client) error {
	records, err := readRecords(ctx, ceph.Reader)
	adopts := time.Since(time.Unix(k.adopted.Load(), 0)) > adoptEvery
	if err != nil || (len(records) == 0 && !adopts) || time.Since(time.Unix(k.succeeded.Load(), 0)) < tendEvery {
		return err
	}
	err = k.job.Start("", func() error {
		ctx := ceph.Background()
		err := ceph.Use(ctx, func(conn *rados.Conn) error {
			if adopts {
				if err := adopt(ctx, ceph); err != nil {
					return err
				}
				k.adopted.Store(time.Now().Unix())
			}
			return endDue(ctx, ceph, conn)
		})
		if err == nil {
			k.succeeded.Store(time.Now().Unix())
		}
		return err
	})
	return client.UnlessSilent(err)
}

// adopt writes a record for each fence on the blocklist that has none.
func adopt(ctx context.Context, ceph *client.Client) error {
	// A record is written before its entry, so it is read after it.
	blocklist, listErr := readBlocklist(ctx, ceph.Reader)
	records, recordsErr := readRecords(ctx, ceph.Reader)
	if err := cmp.Or(listErr, recordsErr); err != nil {
		return err
	}
	for name, record := range Unrecorded(blocklist, slices.Collect(maps.Values(records)), time.Now()) {
		if err := ceph.Do(ctx, client.SetRecord(recordKey+name, record)); err != nil {
			return err
		}
	}
	return nil
}

func endDue(ctx context.Context, ceph *client.Client, conn *rados.Conn) error {
	records, recordsErr := readRecords(ctx, ceph.Reader)
	monmap, mapErr := ceph.MonMap(ctx)
	if err := cmp.Or(recordsErr, mapErr); err != nil || len(records) == 0 {
		return err
	}
	seen, err := observe(conn, monmap)
	if err != nil {
		return err
	}
	var unblock, update []client.Write
	for attachment, record := range records {
		switch next, end := Decide(record, seen); {
		case end:
			for _, address := range record.Addresses {
				unblock = append(unblock, unblocking(address))
			}
			update = append(update, client.RemoveRecord(recordKey+attachment))
		case !next.AbsentTo.Equal(record.AbsentTo):
			update = append(update, client.SetRecord(recordKey+attachment, next))
		}
	}
	// A record goes only after its entries. The monitors commit commands that come together in one round.
	for _, commands := range [][]client.Write{unblock, update} {
		for batch := range slices.Chunk(commands, 16) {
			if err := ceph.DoAll(ctx, batch...); err != nil {
				return err
			}
		}
	}
	return nil
}

func unblocking(address string) client.Write {
	return client.NewWrite("osd blocklist", client.Arg("blocklistop", "rm"), client.Arg("addr", address))
}

// These are Ceph's defaults. Lowering a setting does not shorten the life of the secrets that exist, so no less is assumed.
const (
	monitorTicket = 72 * time.Hour
	serviceTicket = time.Hour
	secretsKept   = 3
)

type address struct{ Nonce uint32 }

type session struct {
	Socket address `json:"socket_addr"`
	Addrs  struct{ Addrvec []address }
}

// observe asks each of the monitors in the quorum. The others give out no tickets.
func observe(conn *rados.Conn, monmap *model.MonMap) (Monitors, error) {
	seen := Monitors{At: thisSecond(), Nonces: map[string]bool{}}
	monitorTTL, serviceTTL, lenient := monitorTicket, serviceTicket, false
	for _, monitor := range monmap.Mons {
		if !monmap.InQuorum(monitor.Name) {
			continue
		}
		sessions, err := client.NewRead[[]session]("sessions").Tell(conn, monitor.Name)
		if err != nil {
			return seen, err
		}
		for _, session := range sessions {
			for _, address := range append(session.Addrs.Addrvec, session.Socket) {
				seen.Nonces[fmt.Sprint(address.Nonce)] = true
			}
		}
		setting := func(option string) string {
			values, getErr := client.NewRead[map[string]string]("config get", client.Arg("var", option)).Tell(conn, monitor.Name)
			err = errors.Join(err, getErr)
			return values[option]
		}
		duration := func(option string) time.Duration {
			seconds, parseErr := strconv.ParseFloat(setting(option), 64)
			err = errors.Join(err, parseErr)
			return time.Duration(seconds) * time.Second
		}
		monitorTTL = max(monitorTTL, duration("auth_mon_ticket_ttl"))
		serviceTTL = max(serviceTTL, duration("auth_service_ticket_ttl"))
		if lenient = setting("auth_allow_insecure_global_id_reclaim") != "false" || lenient; err != nil {
			return seen, err
		}
	}
	if delete(seen.Nonces, "0"); len(seen.Nonces) == 0 {
		return seen, errors.New("the monitors list no client, not even the one that asks")
	}
	if !lenient {
		seen.LockedOutAfter = secretsKept * (monitorTTL + serviceTTL)
	}
	return seen, nil
}

// readBlocklist returns the time at which each address leaves the blocklist.
func readBlocklist(ctx context.Context, ceph *client.Reader) (map[string]time.Time, error) {
	osdmap, err := client.NewRead[struct{ Blocklist map[string]string }]("osd dump").Get(ctx, ceph)
	entries := map[string]time.Time{}
	for address, text := range osdmap.Blocklist {
		if entries[address], err = model.ParseTime(text); err != nil {
			return nil, fmt.Errorf("reading the blocklist: %w", err)
		}
	}
	return entries, err
}
