package relay

import (
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"
)

var (
	// syncResource is the part of the admin API that a gateway reads of another. It always looks for that at /admin.
	syncResource = regexp.MustCompile(`^/admin/(log/?|metadata/bucket(\.instance)?(/[^/]*)?)$`)
	// tenant matches the users of Buckets and BucketAccesses, and neither of the operator's.
	tenant = regexp.MustCompile(`^[a-z0-9.-]+_[a-z0-9._-]+$`)
)

func isRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

// isForAdmin tells a gateway's request to the admin API from one for an object in a bucket that is named admin.
func isForAdmin(r *http.Request) bool {
	return syncResource.MatchString(r.URL.Path) && !r.URL.Query().Has("rgwx-prepend-metadata")
}

// route returns the path at which the gateway has what a request asks for, unless the other site may not have it.
func (g Gateway) route(r *http.Request) (path string, allowed bool) {
	path, query := r.URL.Path, r.URL.Query()
	if isForAdmin(r) {
		return "/" + g.AdminEntry + strings.TrimPrefix(path, "/admin"), isRead(r)
	}
	resource, isAdmin := strings.CutPrefix(path, "/"+g.AdminEntry)
	isTenant := resource == "/metadata/user" && len(query["key"]) == 1 && tenant.MatchString(query.Get("key"))
	return path, isRead(r) && (!isAdmin || isTenant || syncResource.MatchString("/admin"+resource))
}

func (g Gateway) transport() *http.Transport {
	return Transport(func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", g.Address) })
}

// address directs a request to a path of the gateway, and signs it.
func (g Gateway) address(r *http.Request, path string) error {
	r.Host, r.URL = g.Address, &url.URL{
		Scheme: "http", Host: g.Address, Path: path, RawPath: httpbinding.EscapePath(path, false), RawQuery: r.URL.RawQuery,
	}
	// A proxy would drop the first of these after the signing, and the others belong to the sender's signature.
	for _, name := range []string{"Connection", "Authorization", "Date"} {
		r.Header.Del(name)
	}
	const payload = "UNSIGNED-PAYLOAD"
	r.Header.Set("X-Amz-Content-Sha256", payload)
	return signer.NewSigner(func(o *signer.SignerOptions) { o.DisableURIPathEscaping = true }).SignHTTP(r.Context(),
		aws.Credentials{AccessKeyID: g.AccessKey, SecretAccessKey: g.SecretKey}, r, payload, "s3", g.Region, time.Now())
}

// Inbound serves the other site, once that has shown its certificate.
func (g Gateway) Inbound() http.Handler {
	proxy := &httputil.ReverseProxy{Transport: g.transport(), Rewrite: func(r *httputil.ProxyRequest) { r.Out.Close = r.In.Close }}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		signed := r.Clone(r.Context())
		if path, allowed := g.route(r); !allowed || g.address(signed, path) != nil {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		proxy.ServeHTTP(w, signed)
	})
}
