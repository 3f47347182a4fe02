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
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", Address },
		// The gateway logs its own failures.
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusServiceUnavailable) },
	}
	own := buckets{Gateway: g, client: &http.Client{Transport: g.transport()}, recent: cache.NewExpiring()}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isRead(r) {
			return
		} else if strings.HasPrefix(r.URL.Path, Nowhere+"/") {
			http.NotFound(w, r)
			return
		}
		switch flags, err := own.flagsOf(r.Context(), bucketOf(r)); {
		case err != nil, flags&unlogged != 0:
			// Ceph stops only the other site from copying such a bucket, and would go on writing that site's changes into it.
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		case flags&closed != 0:
			// This keeps an object that has been deleted here from coming back. Only a resync deletes from a closed bucket,
			// and wants them back.
			r.URL.RawQuery = notReplicatedTo.ReplaceAllString(r.URL.RawQuery, "")
		}
		proxy.ServeHTTP(w, r)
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
	// recent holds the flags that have just been read, which spares a run of small objects two requests each.
	recent *cache.Expiring
}

// These are flags of a bucket. One is unlogged while it is kept apart from the other site's, or is being erased.
const closed, unlogged = 1 << 0, 1 << 3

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

// flagsOf returns none for a bucket that this site does not have.
func (b buckets) flagsOf(ctx context.Context, name string) (int, error) {
	if name == "" {
		return 0, nil
	} else if flags, known := b.recent.Get(name); known {
		return flags.(int), nil
	}
	found, err := b.read(ctx, "bucket", name)
	if id := found.Data.Bucket.ID; id != "" {
		found, err = b.read(ctx, "bucket.instance", name+":"+id)
	}
	if err == nil {
		b.recent.Set(name, found.Data.Info.Flags, 250*time.Millisecond)
	}
	return found.Data.Info.Flags, err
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
