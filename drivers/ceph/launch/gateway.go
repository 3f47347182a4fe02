package launch

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"keelson.dev/keelson/drivers/ceph/launch/zones"
)

const (
	// GatewayAdmin is the operator's user in each store, and the ID of its key. KeyFile holds the secret.
	GatewayAdmin = "keelson"
	// CertificatePath is where the gateway finds CertificateFile.
	CertificatePath = confDir + "/" + CertificateFile
	// AdminCertificatePath is where it finds AdminCertificateFile.
	AdminCertificatePath = confDir + "/" + AdminCertificateFile

	// GatewaySystem is the user that may do anything in a replicated store, and the ID of its key. SystemKeyFile holds the secret.
	GatewaySystem = "keelson-system"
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
		err = l.tool(args).EnsureUser(GatewayAdmin, givenFile(KeyFile), false)
	}
	if err == nil && l.Gateway.Replicated {
		err = l.tool(args).EnsureUser(GatewaySystem, givenFile(SystemKeyFile), true)
	}
	return append(args, more...), err
}

// prepareZone returns further arguments for the gateway.
func (l *launcher) prepareZone() ([]string, error) {
	plain := l.tool(l.ownZoneArgs(plainRoot))
	z, err := plain.EnsureZone(l.Gateway.MetaPool, l.Gateway.DataPool)
	if err != nil {
		return nil, err
	} else if l.Gateway.Realm != nil {
		// A gateway that remembered what it has deleted would not fetch that again after a resync.
		return []string{"--rgw-run-sync-thread=true", "--rgw-obj-tombstone-cache-size=0"}, l.tool(l.realmArgs()).EnsureRealm(z, *l.Gateway.Realm)
	}
	return plain.EnsureTiers(givenFile(TiersFile), filepath.Join(confDir, "authorities.pem"))
}

func (s *Settings) tool(args []string) zones.Tool {
	return append(zones.Tool{"--id", s.name()}, args...)
}

// zoneArgs lead a gateway or radosgw-admin to the store's zone. Without them, either would make a default one.
func (s *Settings) zoneArgs() ([]string, error) {
	switch {
	case s.Gateway.Zone != "":
		place, err := s.tool(keyringArgs()).FindZone(s.Gateway.Zone)
		return append(keyringArgs(), place...), err
	case s.Gateway.Realm != nil:
		return s.realmArgs(), nil
	}
	return s.ownZoneArgs(plainRoot), nil
}

func keyringArgs() []string { return []string{"--keyring", filepath.Join(confDir, KeyringFile)} }

// plainRoot is the namespace that holds the zone of a store which is not replicated.
const plainRoot = "root"

// realmArgs lead to a second description of the same pools. The first stays as it is, for the gateways that have yet to be
// replaced, and for when the replication ends.
func (s *Settings) realmArgs() []string {
	return append(s.ownZoneArgs("realm-v1"), "--rgw-realm", zones.Name)
}

func (s *Settings) ownZoneArgs(namespace string) []string {
	args := append(keyringArgs(), "--rgw-zone", zones.Name, "--rgw-zonegroup", zones.Region)
	for _, root := range []string{"zone", "zonegroup", "realm", "period"} {
		args = append(args, "--rgw-"+root+"-root-pool="+s.Gateway.MetaPool+":"+namespace)
	}
	return args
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
