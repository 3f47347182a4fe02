// Package zones describes a store to its gateways before they start: its zone, its realm if it is replicated, its tiers, and the
// operator's users. Only radosgw-admin can write those.
package zones

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

const (
	// Name is that of every store's zone, and of its realm.
	Name = "keelson"
	// Region is the name of every store's zone group. It is the one that S3 clients assume.
	Region = "us-east-1"
	// Placement is where every bucket is, and IndexShards is the number of parts that a new one's index has.
	Placement   = "default-placement"
	IndexShards = 11
	// GroupID is fixed, as zoneID is, because gateways that start together write the same zone.
	GroupID = "6b65656c-736f-4e00-8000-000000000002"
	zoneID  = "6b65656c-736f-4e00-8000-000000000001"
)

// Tool holds radosgw-admin's common arguments.
type Tool []string

// run returns fs.ErrNotExist for what is not there. Output may hold keys, so only complaints are logged.
func (t Tool) run(input []byte, args ...string) ([]byte, error) {
	cmd := exec.Command("radosgw-admin", append(args, t...)...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), os.Stderr
	out, err := cmd.Output()
	if err == nil {
		return out, nil
	}
	if cmd.ProcessState != nil && cmd.ProcessState.ExitCode() == int(syscall.ENOENT) {
		err = fs.ErrNotExist
	}
	return nil, fmt.Errorf("radosgw-admin %s failed: %w", strings.Join(args, " "), err)
}

// FindZone returns the arguments that name a zone, its zone group, and its realm if it has one. It only reads.
func (t Tool) FindZone(name string) ([]string, error) {
	type named struct{ Name string }
	groups, err := ask[struct{ Zonegroups []string }](t, "zonegroup", "list")
	if err != nil {
		return nil, err
	}
	for _, groupName := range groups.Zonegroups {
		group, err := ask[struct {
			Zones []named
			Realm string `json:"realm_id"`
		}](t, "zonegroup", "get", "--rgw-zonegroup", groupName)
		if err != nil {
			return nil, err
		} else if !slices.Contains(group.Zones, named{name}) {
			continue
		}
		args := []string{"--rgw-zone", name, "--rgw-zonegroup", groupName}
		if group.Realm == "" {
			return args, nil
		}
		realm, err := ask[named](t, "realm", "get", "--realm-id", group.Realm)
		return append(args, "--rgw-realm", realm.Name), err
	}
	return nil, fmt.Errorf("no zone group has the zone %s that spec.existing names", name)
}

func ask[T any](t Tool, args ...string) (answer T, _ error) {
	out, err := t.run(nil, args...)
	if err == nil {
		err = json.Unmarshal(out, &answer)
	}
	return answer, err
}

// set writes a zone or a zone group whole.
func (t Tool) set(kind string, value any) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = t.run(text, kind, "set")
	}
	return err
}
