package controller

import (
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"net/http"
	"sync"
	"time"
)

// connectionsLast is how long passes share connections. One that was kept for good would outlast the gateway
// behind it, which serves for only a few seconds after its Service has dropped it.
const connectionsLast = time.Second

// gatewayClient trusts exactly the certificates that the operator has given to gateways. Their names and
// their issuers say nothing about the Service's address.
type gatewayClient struct {
	given sync.Map

	mu   sync.Mutex
	http *http.Client
	made time.Time
}

func (g *gatewayClient) trust(certificate []byte) { g.given.Store(sha256.Sum256(certificate), true) }

// client is good for one pass.
func (g *gatewayClient) client() *http.Client {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.made) > connectionsLast {
		g.made, g.http = time.Now(), &http.Client{Transport: &http.Transport{
			IdleConnTimeout: connectionsLast, MaxIdleConnsPerHost: workers.MaxConcurrentReconciles,
			TLSClientConfig: &tls.Config{InsecureSkipVerify: true, VerifyConnection: g.verify},
		}}
	}
	return g.http
}

func (g *gatewayClient) verify(state tls.ConnectionState) error {
	if _, ok := g.given.Load(sha256.Sum256(state.PeerCertificates[0].Raw)); !ok {
		return errors.New("its certificate is not the store's")
	}
	return nil
}
