package glusterd

import (
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"slices"

	"keelson.dev/keelson/driver/mtls"
	"keelson.dev/keelson/drivers/glusterfs/bridge"
)

// Transport says how a node's daemons are reached.
type Transport string

// The transports, in the order in which an older cluster goes through them. Nodes that are one step apart
// can talk to each other, so they change one at a time.
const (
	// Plain is Gluster without TLS, open to anybody.
	Plain Transport = ""
	// BridgedPlain is Gluster without TLS behind a bridge, which admits clients with TLS and without.
	BridgedPlain Transport = "bridged-plain"
	// BridgedTLS is Gluster with TLS behind that bridge.
	BridgedTLS Transport = "bridged-tls"
	// TLS is Gluster with TLS alone, which admits only those who have a certificate of the cluster.
	TLS Transport = "tls"
)

// Follows reports whether a cluster gets to this transport later than to the other.
func (t Transport) Follows(other Transport) bool {
	order := []Transport{Plain, BridgedPlain, BridgedTLS, TLS}
	return slices.Index(order, t) > slices.Index(order, other)
}

// UsesTLS reports whether Gluster's own processes do.
func (t Transport) UsesTLS() bool { return t == BridgedTLS || t == TLS }

// bridgedPort is glusterd's while the bridge has Port.
const bridgedPort = 24005

// CertificateDirs are where builds of Gluster look for certificates. No option changes that for its management connections.
var CertificateDirs = []string{"/etc/ssl", "/usr/lib/ssl", "/etc/pki/tls"}

// WriteCertificates puts credentials in a folder, under Gluster's names.
func WriteCertificates(dir string, c mtls.Credentials) error {
	errs := []error{os.MkdirAll(dir, 0o755)}
	for name, text := range map[string][]byte{"glusterfs.ca": c.Authority, "glusterfs.pem": c.Certificate, "glusterfs.key": c.Key} {
		errs = append(errs, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	return errors.Join(errs...)
}

// prepareTransport returns further arguments for glusterd.
func prepareTransport(settings Settings) ([]string, error) {
	credentials, err := mtls.Derive(settings.Key, mtls.Server)
	for _, dir := range CertificateDirs {
		err = errors.Join(err, WriteCertificates(dir, credentials))
	}
	// This file turns on TLS for management in every Gluster process of the container.
	if marker := filepath.Join(workDir, "secure-access"); settings.Transport.UsesTLS() {
		err = errors.Join(err, os.WriteFile(marker, nil, 0o600))
	} else {
		err = errors.Join(err, os.RemoveAll(marker))
	}
	if err != nil || (settings.Transport != BridgedPlain && settings.Transport != BridgedTLS) {
		return nil, err
	}
	config, err := credentials.Config()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", fmt.Sprint(":", Port))
	if err != nil {
		return nil, err
	}
	b := &bridge.Bridge{Config: config, Glusterd: bridgedPort, GlusterdTLS: settings.Transport.UsesTLS()}
	go func() { log.Fatal(b.Serve(listener)) }()
	return []string{fmt.Sprint("--xlator-option=management.transport.socket.listen-port=", bridgedPort)}, nil
}
