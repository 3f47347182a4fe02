package fence

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/drivers/ceph/internal/link"
)

// Ceph's defaults. Lowering a setting does not shorten the life of the secrets that exist, so these are the least that is assumed.
const (
	monitorTicket = 72 * time.Hour
	serviceTicket = time.Hour
	secretsKept   = 3
)

// Observe asks each of the monitors in the quorum. The others give out no tickets.
func Observe(conn *rados.Conn, quorum []string) (Monitors, error) {
	seen := Monitors{At: time.Now().UTC().Truncate(time.Second), Nonces: map[string]bool{}}
	monitorTTL, serviceTTL, lenient := monitorTicket, serviceTicket, false
	for _, name := range quorum {
		sessions, err := tell[[]struct {
			Socket struct {
				Nonce uint32 `json:"nonce"`
			} `json:"socket_addr"`
			Addresses struct {
				Vector []struct {
					Nonce uint32 `json:"nonce"`
				} `json:"addrvec"`
			} `json:"addrs"`
		}](conn, name, link.Command{Prefix: "sessions"})
		if err != nil {
			return seen, err
		}
		for _, session := range sessions {
			seen.Nonces[fmt.Sprint(session.Socket.Nonce)] = true
			for _, address := range session.Addresses.Vector {
				seen.Nonces[fmt.Sprint(address.Nonce)] = true
			}
		}
		setting := func(option string) string {
			values, getErr := tell[map[string]string](conn, name, link.Command{Prefix: "config get", Var: option})
			err = errors.Join(err, getErr)
			return values[option]
		}
		duration := func(option string) time.Duration {
			seconds, parseErr := strconv.ParseFloat(setting(option), 64)
			err = errors.Join(err, parseErr)
			return time.Duration(seconds) * time.Second
		}
		monitorTTL, serviceTTL = max(monitorTTL, duration("auth_mon_ticket_ttl")), max(serviceTTL, duration("auth_service_ticket_ttl"))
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

func tell[T any](conn *rados.Conn, monitor string, command link.Command) (value T, err error) {
	command.Format = "json"
	request, err := json.Marshal(command)
	if err != nil {
		return value, err
	}
	out, text, err := conn.MonCommandTarget(monitor, [][]byte{request})
	if err != nil {
		return value, fmt.Errorf("ceph tell mon.%s %s: %s: %w", monitor, command.Prefix, text, err)
	}
	return link.Decode[T](out, nil)
}

// Blocklist returns the time at which each of its addresses leaves it.
func Blocklist(conn *rados.Conn) (map[string]time.Time, error) {
	osdmap, err := link.Decode[struct {
		Blocklist map[string]string `json:"blocklist"`
	}](link.Mon(conn, link.Command{Prefix: "osd dump"}))
	entries := map[string]time.Time{}
	for address, text := range osdmap.Blocklist {
		if entries[address], err = time.Parse("2006-01-02T15:04:05.999999-0700", text); err != nil {
			return nil, fmt.Errorf("reading the blocklist: %w", err)
		}
	}
	return entries, err
}
