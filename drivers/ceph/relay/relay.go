// Package relay carries the requests of one site's S3 gateways to the other's. It runs beside each gateway.
//
//	radosgw ── Address ──▶ relay ══ mutual TLS ══▶ Port ── relay ──▶ radosgw
//
// The gateways so have one address for the other site, whatever its nodes are. The receiving relay lets only reading
// through, and signs it with a key that never leaves its site.
package relay

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"keelson.dev/keelson/driver/mtls"
	"keelson.dev/keelson/driver/steward"
)

const (
	// Address is where a gateway finds the other site.
	Address = "127.0.0.1:7480"
	// Port is where the other site finds this one.
	Port = 7444
	// Nowhere is a path below Address at which there is never anything.
	Nowhere = "/_nowhere"
	// File holds the Settings. Its name carries their version.
	File = "relay-v1.json"
)

// Settings are one relay's.
type Settings struct {
	Own     mtls.Credentials `json:"own"`
	Other   Site             `json:"other"`
	Gateway Gateway          `json:"gateway"`
}

// Site is the way to the other site's relays.
type Site struct {
	Addresses   []string         `json:"addresses"`
	Credentials mtls.Credentials `json:"credentials"`
}

// Gateway is the one beside the relay.
type Gateway struct {
	Address    string `json:"address"`
	AdminEntry string `json:"adminEntry"`
	Region     string `json:"region"`
	AccessKey  string `json:"accessKey"`
	SecretKey  string `json:"secretKey"`
}

// Dial returns a connection to whichever address answers first.
func (s Site) Dial(ctx context.Context) (net.Conn, error) {
	config, err := s.Credentials.Config()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	answered, failed := make(chan net.Conn), make(chan error, len(s.Addresses))
	for _, address := range s.Addresses {
		go func() {
			conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
			if err == nil {
				select {
				case answered <- conn:
					return
				case <-ctx.Done():
					err = errors.Join(ctx.Err(), conn.Close())
				}
			}
			failed <- err
		}()
	}
	err = errors.New("it has no address")
	for range s.Addresses {
		select {
		case conn := <-answered:
			return conn, nil
		case err = <-failed:
		}
	}
	return nil, err
}

// Transport sends every request through dial. It leaves objects as compressed as they are.
func Transport(dial func(context.Context) (net.Conn, error)) *http.Transport {
	return &http.Transport{
		DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: 30 * time.Second, ResponseHeaderTimeout: time.Minute,
	}
}

func readSettings() (s Settings, _ error) {
	text, err := os.ReadFile(filepath.Join(steward.FilesDir, File))
	if err == nil && json.Unmarshal(text, &s) != nil {
		err = fmt.Errorf("%s is damaged", File)
	}
	return s, err
}

// Run is the relay's program. It reads the way to the other site anew for each connection.
func Run() error {
	settings, err := readSettings()
	if err != nil {
		return err
	}
	config, err := settings.Own.Config()
	if err != nil {
		return err
	}
	inbound := &http.Server{Addr: fmt.Sprint(":", Port), Handler: settings.Gateway.Inbound(), TLSConfig: config, ReadHeaderTimeout: mtls.HandshakeTime}
	outbound := &http.Server{Addr: Address, ReadHeaderTimeout: time.Minute, Handler: settings.Gateway.Outbound(func(ctx context.Context) (net.Conn, error) {
		now, err := readSettings()
		if err != nil {
			return nil, err
		}
		return now.Other.Dial(ctx)
	})}
	ended := make(chan error, 2)
	go func() { ended <- inbound.ListenAndServeTLS("", "") }()
	go func() { ended <- outbound.ListenAndServe() }()
	return <-ended
}
