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
	"strconv"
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

	zoneName  = "keelson"
	placement = "default-placement"
	// Gateways that start together write the same zone, so its IDs are fixed.
	zoneID  = "6b65656c-736f-4e00-8000-000000000001"
	groupID = "6b65656c-736f-4e00-8000-000000000002"
)

// zonePools are the fields of a zone that name a pool, as far as Ceph 20. A later release's are found in its zone.
var zonePools = []string{
	"domain_root", "control_pool", "gc_pool", "lc_pool", "log_pool", "intent_log_pool", "usage_log_pool", "roles_pool", "reshard_pool",
	"user_keys_pool", "user_email_pool", "user_swift_pool", "user_uid_pool", "otp_pool", "notif_pool",
	"topics_pool", "account_pool", "group_pool", "dedup_pool", "restore_pool",
}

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
	admin := gatewayTool(slices.Concat([]string{"--id", l.name()}, args))
	if err == nil && l.Gateway.Zone == "" {
		err = admin.ensureZone(l.Gateway)
	}
	if err != nil {
		return nil, err
	}
	return args, admin.ensureUser()
}

// zoneArgs lead a gateway or radosgw-admin to the store's zone. Without them, either would make a default one.
func (s *Settings) zoneArgs() ([]string, error) {
	args := []string{"--keyring", filepath.Join(confDir, KeyringFile)}
	if s.Gateway.Zone != "" {
		place, err := gatewayTool(append([]string{"--id", s.name()}, args...)).findZone(s.Gateway.Zone)
		return append(args, place...), err
	}
	args = append(args, "--rgw-zone", zoneName, "--rgw-zonegroup", Region)
	for _, root := range []string{"zone", "zonegroup", "realm", "period"} {
		args = append(args, "--rgw-"+root+"-root-pool="+s.Gateway.MetaPool+":root")
	}
	return args, nil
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

// zone keeps the fields that it does not know as they are.
type zone map[string]json.RawMessage

func quoted(text string) json.RawMessage { return json.RawMessage(strconv.Quote(text)) }

func newZone(g *Gateway) zone {
	z := zone{"id": quoted(zoneID), "name": quoted(zoneName), "placement_pools": fmt.Appendf(nil,
		`[{"key":%q,"val":{"index_pool":%q,"data_extra_pool":%q,"storage_classes":{"STANDARD":{"data_pool":%q}},"index_type":0,"inline_data":true}}]`,
		placement, g.MetaPool+":index", g.MetaPool+":extra", g.DataPool)}
	for _, field := range zonePools {
		z[field] = nil
	}
	return z
}

// confine moves each pool that is not the store's into a namespace of one that is, and reports whether there was any.
func (z zone) confine(metaPool string) (changed bool) {
	for field, value := range z {
		if (strings.HasSuffix(field, "_pool") || slices.Contains(zonePools, field)) && !bytes.HasPrefix(value, []byte(`"`+metaPool+":")) {
			z[field], changed = quoted(metaPool+":"+strings.TrimSuffix(field, "_pool")), true
		}
	}
	return changed
}

func (t gatewayTool) ensureZone(g *Gateway) error {
	var z zone
	out, err := t.run(nil, "zone", "get")
	if errors.Is(err, fs.ErrNotExist) {
		// The zone goes last: once it exists, so does its group.
		z = newZone(g)
		_, err = t.run(fmt.Appendf(nil, `{"id":%[1]q,"name":%[2]q,"api_name":%[2]q,"is_master":true,"master_zone":%[3]q,
			"zones":[{"id":%[3]q,"name":%[4]q,"bucket_index_max_shards":11,"supported_features":["resharding"]}],"enabled_features":["resharding"],
			"placement_targets":[{"name":%[5]q,"storage_classes":["STANDARD"]}],"default_placement":%[5]q}`,
			groupID, Region, zoneID, zoneName, placement), "zonegroup", "set")
	} else if err == nil {
		err = json.Unmarshal(out, &z)
	}
	for round := 0; err == nil && round < 2 && z.confine(g.MetaPool); round++ {
		if out, err = json.Marshal(z); err != nil {
			return err
		}
		if out, err = t.run(out, "zone", "set"); err == nil {
			z = nil
			err = json.Unmarshal(out, &z)
		}
	}
	return err
}

// ensureUser writes the user whole, because `user create` would take the key as an argument.
func (t gatewayTool) ensureUser() error {
	secret, err := os.ReadFile(givenFile(KeyFile))
	if err != nil {
		return err
	}
	exists := func() bool {
		out, err := t.run(nil, "user", "info", "--uid", GatewayAdmin)
		return err == nil && bytes.Contains(out, secret) && bytes.Contains(out, []byte(`"user-policy"`))
	}
	if exists() {
		return nil
	}
	_, err = t.run(fmt.Appendf(nil, `{"key":"user:%[1]s","ver":{"tag":"keelson","ver":1},"mtime":%[3]q,"data":{"user_id":%[1]q,"display_name":"Keelson's operator",
		"max_buckets":-1,"op_mask":"read, write, delete","type":"rgw","keys":[{"user":%[1]q,"access_key":%[1]q,"secret_key":%[2]q}],
		"caps":[{"type":"buckets","perm":"*"},{"type":"users","perm":"*"},{"type":"user-policy","perm":"*"}]}}`,
		GatewayAdmin, secret, time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")), "metadata", "put", "user:"+GatewayAdmin)
	if err != nil && exists() {
		// Another gateway was first.
		return nil
	}
	return err
}
