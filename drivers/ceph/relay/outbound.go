package relay

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
)

var notReplicatedTo = regexp.MustCompile(`&rgwx-if-not-replicated-to=[^&]*|^rgwx-if-not-replicated-to=[^&]*&?`)

// Outbound serves the gateway. What that wants to tell the other site concerns a realm which the two do not share.
func (g Gateway) Outbound(dial func(context.Context) (net.Conn, error)) http.Handler {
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
	own := buckets{Gateway: g, client: &http.Client{Transport: g.transport()}, open: cache.NewExpiring()}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !isRead(r):
		case strings.HasPrefix(r.URL.Path, Nowhere+"/"):
			http.NotFound(w, r)
		case !own.mayImport(r.Context(), bucketOf(r)):
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			proxy.ServeHTTP(w, r)
		}
	})
}

// bucketOf returns the bucket whose objects or log a request asks for, if there is one.
func bucketOf(r *http.Request) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if isForAdmin(r) {
		name, _, _ = strings.Cut(r.URL.Query().Get("bucket-instance"), ":")
	}
	return name
}

// buckets asks the gateway about its own.
type buckets struct {
	Gateway
	client *http.Client
	// open holds the names that have just been found to import, which spares a run of small objects two requests each.
	open *cache.Expiring
}

// record has what is needed of a bucket's entry, or of its instance.
type record struct {
	Data struct {
		Bucket struct {
			ID string `json:"bucket_id"`
		} `json:"bucket"`
		Info struct {
			Flags int `json:"flags"`
		} `json:"bucket_info"`
	} `json:"data"`
}

// mayImport is false for a bucket that does not log its changes, as one that is kept apart or is being erased, and if the gateway
// cannot say. Ceph stops only the other site from copying such a bucket, and would go on writing that site's changes into it.
func (b buckets) mayImport(ctx context.Context, name string) bool {
	const unlogged = 1 << 3
	if _, known := b.open.Get(name); known || name == "" {
		return true
	}
	found, err := b.read(ctx, "bucket", name)
	if id := found.Data.Bucket.ID; id != "" {
		found, err = b.read(ctx, "bucket.instance", name+":"+id)
	}
	if err != nil || found.Data.Info.Flags&unlogged != 0 {
		return false
	}
	b.open.Set(name, nil, 250*time.Millisecond)
	return true
}

// read returns an empty record if there is none.
func (b buckets) read(ctx context.Context, section, key string) (found record, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "?"+url.Values{"key": {key}}.Encode(), nil)
	if err == nil {
		err = b.address(request, "/"+b.AdminEntry+"/metadata/"+section)
	}
	if err != nil {
		return found, err
	}
	response, err := b.client.Do(request)
	if err != nil {
		return found, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusOK {
		err = json.NewDecoder(response.Body).Decode(&found)
	} else if response.StatusCode != http.StatusNotFound {
		err = errors.New(response.Status)
	}
	return found, err
}
