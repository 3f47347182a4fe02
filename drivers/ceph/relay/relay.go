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
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"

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

// Outbound serves a gateway. What that wants to tell the other site concerns a realm which the two do not share.
func Outbound(dial func(context.Context) (net.Conn, error)) http.Handler {
	proxy := &httputil.ReverseProxy{
		Transport: Transport(dial),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", Address
			// This would hold back each object that has ever been on this site, even if a resync has removed it since.
			r.Out.URL.RawQuery = notReplicatedTo.ReplaceAllString(r.Out.URL.RawQuery, "")
		},
		// The gateway logs its own failures.
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusServiceUnavailable) },
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !isRead(r):
		case strings.HasPrefix(r.URL.Path, Nowhere+"/"):
			http.NotFound(w, r)
		default:
			proxy.ServeHTTP(w, r)
		}
	})
}

func isRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

var (
	notReplicatedTo = regexp.MustCompile(`&rgwx-if-not-replicated-to=[^&]*|^rgwx-if-not-replicated-to=[^&]*&?`)
	// syncResource is the part of the admin API that a gateway reads of another. It always looks for that at /admin.
	syncResource = regexp.MustCompile(`^/admin/(log/?|metadata/bucket(\.instance)?(/[^/]*)?)$`)
	// tenant matches the users of Buckets and BucketAccesses, and neither of the operator's.
	tenant = regexp.MustCompile(`^[a-z0-9.-]+_[a-z0-9._-]+$`)
)

// route returns the path at which the gateway has what a request asks for, unless the other site may not have it.
func (g Gateway) route(r *http.Request) (path string, allowed bool) {
	path, query := r.URL.Path, r.URL.Query()
	// A bucket can be named admin.
	if syncResource.MatchString(path) && !query.Has("rgwx-prepend-metadata") {
		return "/" + g.AdminEntry + strings.TrimPrefix(path, "/admin"), isRead(r)
	}
	resource, isAdmin := strings.CutPrefix(path, "/"+g.AdminEntry)
	isTenant := resource == "/metadata/user" && len(query["key"]) == 1 && tenant.MatchString(query.Get("key"))
	return path, isRead(r) && (!isAdmin || isTenant || syncResource.MatchString("/admin"+resource))
}

// Inbound serves the other site, once that has shown its certificate.
func (g Gateway) Inbound() http.Handler {
	proxy := &httputil.ReverseProxy{
		Transport: Transport(func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", g.Address) }),
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.Close = r.In.Close },
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path, allowed := g.route(r)
		signed := r.Clone(r.Context())
		signed.Host, signed.URL = g.Address, &url.URL{
			Scheme: "http", Host: g.Address, Path: path, RawPath: httpbinding.EscapePath(path, false), RawQuery: r.URL.RawQuery,
		}
		// The proxy would drop the first of these after the signing, and the others belong to the sender's signature.
		for _, name := range []string{"Connection", "Authorization", "Date"} {
			signed.Header.Del(name)
		}
		const payload = "UNSIGNED-PAYLOAD"
		signed.Header.Set("X-Amz-Content-Sha256", payload)
		if !allowed || signer.NewSigner(func(o *signer.SignerOptions) { o.DisableURIPathEscaping = true }).SignHTTP(r.Context(),
			aws.Credentials{AccessKeyID: g.AccessKey, SecretAccessKey: g.SecretKey}, signed, payload, "s3", g.Region, time.Now()) != nil {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		proxy.ServeHTTP(w, signed)
	})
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
	outbound := &http.Server{Addr: Address, ReadHeaderTimeout: time.Minute, Handler: Outbound(func(ctx context.Context) (net.Conn, error) {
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
