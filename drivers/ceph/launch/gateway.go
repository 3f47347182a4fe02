package launch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// GatewayAdmin is the operator's user in each store, and the ID of its key. KeyFile holds the secret.
	GatewayAdmin = "keelson"
	// Region is the name of every store's zone group. It is the one that S3 clients assume.
	Region = "us-east-1"
	// CertificatePath is where the gateway finds CertificateFile.
	CertificatePath = confDir + "/" + CertificateFile
	// AdminCertificatePath is where it finds AdminCertificateFile.
	AdminCertificatePath = confDir + "/" + AdminCertificateFile

	// GatewaySystem is the user that may do anything in a replicated store, and the ID of its key. SystemKeyFile holds the secret.
	GatewaySystem = "keelson-system"
	// Placement is where every bucket is, and IndexShards is the number of parts that a new one's index has.
	Placement   = "default-placement"
	IndexShards = 11
	// GroupID is fixed, as zoneID is, because gateways that start together write the same zone.
	GroupID = "6b65656c-736f-4e00-8000-000000000002"

	zoneName = "keelson"
	zoneID   = "6b65656c-736f-4e00-8000-000000000001"
)

// prepareGateway makes sure of the store's zone and of the operator's user, which only radosgw-admin can make.
func (l *launcher) prepareGateway() ([]string, error) {
	keyring := filepath.Join(confDir, KeyringFile)
	if err := l.install(KeyringFile, keyring); err != nil {
		return nil, err
	}
	for _, name := range []string{CertificateFile, AdminCertificateFile} {
		if err := l.install(name, filepath.Join(confDir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	args, err := l.zoneArgs()
	var more []string
	if err == nil && l.Gateway.Zone == "" {
		more, err = l.prepareZone()
	}
	if err == nil {
		err = l.tool(args).ensureUser(GatewayAdmin, KeyFile, false)
	}
	if err == nil && l.Gateway.Replicated {
		err = l.tool(args).ensureUser(GatewaySystem, SystemKeyFile, true)
	}
	return append(args, more...), err
}

// prepareZone returns further arguments for the gateway.
func (l *launcher) prepareZone() ([]string, error) {
	plain := l.tool(l.ownZoneArgs(plainRoot))
	z, err := plain.ensureZone(l.Gateway)
	if err != nil {
		return nil, err
	} else if l.Gateway.Realm != nil {
		return []string{"--rgw-run-sync-thread=true"}, l.tool(l.realmArgs()).ensureRealm(z, *l.Gateway.Realm)
	}
	return plain.ensureTiers()
}

func (s *Settings) tool(args []string) gatewayTool {
	return append(gatewayTool{"--id", s.name()}, args...)
}

// zoneArgs lead a gateway or radosgw-admin to the store's zone. Without them, either would make a default one.
func (s *Settings) zoneArgs() ([]string, error) {
	switch {
	case s.Gateway.Zone != "":
		place, err := s.tool(keyringArgs()).findZone(s.Gateway.Zone)
		return append(keyringArgs(), place...), err
	case s.Gateway.Realm != nil:
		return s.realmArgs(), nil
	}
	return s.ownZoneArgs(plainRoot), nil
}

func keyringArgs() []string { return []string{"--keyring", filepath.Join(confDir, KeyringFile)} }

// plainRoot is the namespace that holds the zone of a store which is not replicated.
const plainRoot = "root"

func (s *Settings) ownZoneArgs(namespace string) []string {
	args := append(keyringArgs(), "--rgw-zone", zoneName, "--rgw-zonegroup", Region)
	for _, root := range []string{"zone", "zonegroup", "realm", "period"} {
		args = append(args, "--rgw-"+root+"-root-pool="+s.Gateway.MetaPool+":"+namespace)
	}
	return args
}

// findZone returns the arguments that name a zone, its zone group, and its realm if it has one. It only reads.
func (t gatewayTool) findZone(name string) ([]string, error) {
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

func ask[T any](t gatewayTool, args ...string) (answer T, _ error) {
	out, err := t.run(nil, args...)
	if err == nil {
		err = json.Unmarshal(out, &answer)
	}
	return answer, err
}

// set writes a zone or a zone group whole.
func (t gatewayTool) set(kind string, value any) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = t.run(text, kind, "set")
	}
	return err
}

// PrintZoneArgs prints, in a gateway's container, the arguments that radosgw-admin needs there, one to a line.
func PrintZoneArgs() error {
	settings, err := readSettings()
	if err != nil || settings.Gateway == nil {
		return cmp.Or(err, errors.New("this is not a gateway's container"))
	}
	args, err := settings.zoneArgs()
	if err == nil {
		_, err = fmt.Println(strings.Join(append(args, "--id", settings.name()), "\n"))
	}
	return err
}

// gatewayTool holds radosgw-admin's common arguments.
type gatewayTool []string

// run returns fs.ErrNotExist for what is not there. Output may hold keys, so only complaints are logged.
func (t gatewayTool) run(input []byte, args ...string) ([]byte, error) {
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

// ensureUser writes the user whole, because `user create` would take the key as an argument.
func (t gatewayTool) ensureUser(name, keyFile string, isSystem bool) error {
	secret, err := os.ReadFile(givenFile(keyFile))
	if err != nil {
		return err
	}
	exists := func() bool {
		out, err := t.run(nil, "user", "info", "--uid", name)
		return err == nil && bytes.Contains(out, secret) && bytes.Contains(out, []byte(`"user-policy"`))
	}
	if exists() {
		return nil
	}
	_, err = t.run(fmt.Appendf(nil, `{"key":"user:%[1]s","ver":{"tag":"keelson","ver":1},"mtime":%[3]q,"data":{"user_id":%[1]q,"display_name":"Keelson's operator",
		"max_buckets":-1,"op_mask":"read, write, delete","type":"rgw","system":%[4]t,"keys":[{"user":%[1]q,"access_key":%[1]q,"secret_key":%[2]q}],
		"caps":[{"type":"buckets","perm":"*"},{"type":"users","perm":"*"},{"type":"user-policy","perm":"*"}]}}`,
		name, secret, time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"), isSystem), "metadata", "put", "user:"+name)
	if err != nil && exists() {
		// Another gateway was first.
		return nil
	}
	return err
}
