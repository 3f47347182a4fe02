package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/model"
)

// login is what an administrator's Secret holds.
type login struct {
	User string `json:"user"`
	Key  string `json:"key"`
	// Monitors is the entry as it was written.
	Monitors string `json:"given"`
	// Scope is the entry namespace, which is optional.
	Scope string `json:"scope"`
}

// safeName can go into a capability, a path and the kernel's options as it is.
var safeName = regexp.MustCompile(`^[A-Za-z0-9][-_.A-Za-z0-9]{0,99}$`)

// readLogin never quotes the Secret, in whose entries a key may have gone astray.
func readLogin(secret map[string][]byte) (login, error) {
	// Entries are often made from files, with a line break at the end or a byte-order mark at the start.
	entry := func(name string) string {
		return strings.TrimFunc(string(secret[name]), func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
	}
	l := login{strings.TrimPrefix(entry("userID"), "client."), entry("key"), entry("monitors"), entry("namespace")}
	switch {
	case l.User == "" || l.Key == "" || l.Monitors == "":
		return l, errors.New("it needs the entries userID, key and monitors")
	case !safeName.MatchString(l.User):
		return l, errors.New("userID must be a user's name of letters, digits, hyphens, underscores and dots, such as kubernetes")
	case !cephx.IsKey(l.Key):
		return l, errors.New("key must be a bare key, as `ceph auth get-key` prints it")
	case l.Scope != "" && (!safeName.MatchString(l.Scope) || l.Scope == model.Namespace):
		return l, errors.New("namespace must be letters, digits, hyphens, underscores and dots, and not " + model.Namespace)
	}
	_, err := parseMonitors(l.Monitors)
	return l, err
}

// The ports on which monitors usually speak the two versions of the protocol.
const modernPort, legacyPort = "3300", "6789"

const mostMonitors = 16

// monitor is one way to reach one. Its prefix is empty or cephx.Legacy.
type monitor struct{ prefix, host, port string }

// monitorText matches what Ceph's mon_host and Rook's endpoints hold between their commas: an optional name or opening
// bracket, protocol, host, port, nonce and closing bracket.
var monitorText = regexp.MustCompile(`^(?:[-\w]+=)?(?:\[?(v[12]):)?(\[[0-9A-Fa-f:.]+\]|[-.A-Za-z0-9]+)(?::(\d+))?(?:/\d+)?\]?$`)

// parseMonitors tries both protocols where neither the text nor the port says which is spoken.
func parseMonitors(text string) (monitors []monitor, _ error) {
	fields := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) })
	if len(fields) == 0 || len(fields) > mostMonitors {
		return nil, fmt.Errorf("monitors must have 1 to %d addresses", mostMonitors)
	}
	for i, field := range fields {
		parts := monitorText.FindStringSubmatch(field)
		if parts == nil || !isPort(parts[3]) {
			return nil, fmt.Errorf("entry %d of monitors is not an address such as 10.0.0.1:3300 or [fd00::1]:6789", i+1)
		}
		protocol, host, port := parts[1], strings.Trim(parts[2], "[]"), parts[3]
		if protocol == "v2" || (protocol == "" && port != legacyPort) {
			monitors = append(monitors, monitor{"", host, cmp.Or(port, modernPort)})
		}
		if protocol == "v1" || (protocol == "" && port != modernPort) {
			monitors = append(monitors, monitor{cephx.Legacy, host, cmp.Or(port, legacyPort)})
		}
	}
	return monitors, nil
}

func isPort(text string) bool {
	number, err := strconv.ParseUint(text, 10, 16)
	return text == "" || (err == nil && number > 0)
}

// resolve returns addresses for client.Target. It fails only if no name can be looked up.
func resolve(ctx context.Context, text string) (addresses []string, _ error) {
	monitors, err := parseMonitors(text)
	for _, m := range monitors {
		ips, lookupErr := net.DefaultResolver.LookupHost(ctx, m.host)
		for _, ip := range ips {
			addresses = append(addresses, m.prefix+net.JoinHostPort(ip, m.port))
		}
		err = cmp.Or(err, lookupErr)
	}
	if len(addresses) == 0 {
		return nil, err
	}
	return slices.Compact(slices.Sorted(slices.Values(addresses))), nil
}
