package relay

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestTheOtherSiteOnlyReads(t *testing.T) {
	reached := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "Credential=system/") {
			t.Errorf("%s is not signed with the site's own key", r.URL)
		}
		reached <- r.URL.EscapedPath()
	}))
	defer server.Close()
	inbound := Gateway{Address: server.Listener.Addr().String(), AdminEntry: "_keelson", Region: "r", AccessKey: "system", SecretKey: "s"}.Inbound()
	for request, want := range map[string]string{
		"GET /admin/log/?type=data":                            "/_keelson/log/",
		"GET /admin/metadata/bucket.instance/photos:1":         "/_keelson/metadata/bucket.instance/photos%3A1",
		"GET /admin/log?rgwx-prepend-metadata=true":            "/admin/log",
		"HEAD /photos/a%20b!//c":                               "/photos/a%20b%21//c",
		"GET /_keelson/metadata/user?key=shop_photos_photos":   "/_keelson/metadata/user",
		"GET /_keelson/metadata/user?key=keelson":              "",
		"GET /_keelson/metadata/user?key=a_b&key=keelson":      "",
		"GET /_keelson/metadata/user/keelson-system":           "",
		"GET /_keelson/user?uid=keelson":                       "",
		"GET /_keelson/config?type=zone":                       "",
		"PUT /photos/cat":                                      "",
		"DELETE /admin/log?type=data":                          "",
		"PUT /_keelson/metadata/user?key=shop_photos_photos":   "",
		"GET /_keelson/metadata/bucket?key=photos&max-entries": "/_keelson/metadata/bucket",
	} {
		method, target, _ := strings.Cut(request, " ")
		answer, got := httptest.NewRecorder(), ""
		if inbound.ServeHTTP(answer, httptest.NewRequest(method, target, nil)); answer.Code != http.StatusForbidden {
			got = <-reached
		}
		if got != want {
			t.Errorf("%s reaches %q, and not %q", request, got, want)
		}
	}
}

func TestNothingIsCopiedIntoABucketThatIsKeptApart(t *testing.T) {
	own := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch key := r.URL.Query().Get("key"); key {
		case "new":
			http.NotFound(w, r)
		case "unreadable":
			w.WriteHeader(http.StatusInternalServerError)
		default:
			_, _ = fmt.Fprintf(w, `{"data":{"bucket":{"bucket_id":"1"},"bucket_info":{"flags":%d}}}`, map[string]int{"apart:1": 10, "admin:1": 8, "closed:1": 1}[key])
		}
	}))
	defer own.Close()
	other := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/deleted") && r.URL.Query().Has("rgwx-if-not-replicated-to") != (r.URL.Path == "/photos/deleted") {
			t.Errorf("only a closed bucket may get back what it has had, and the request is %s", r.URL)
		}
	}))
	defer other.Close()
	outbound := Gateway{Address: own.Listener.Addr().String(), AdminEntry: "_keelson"}.Outbound(func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", other.Listener.Addr().String())
	})
	for target, passes := range map[string]bool{
		"/photos/cat": true, "/new/cat": true, "/admin/log/?type=data": true, "/admin/log/?bucket-instance=photos%3A1%3A7": true,
		"/photos/deleted?rgwx-if-not-replicated-to=a": true, "/closed/deleted?rgwx-if-not-replicated-to=a": true,
		"/apart/cat": false, "/apart?versions": false, "/admin/log/?bucket-instance=apart%3A1%3A7": false,
		"/admin/log?rgwx-prepend-metadata=true": false, "/unreadable/cat": false,
	} {
		answer := httptest.NewRecorder()
		if outbound.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, target, nil)); (answer.Code == http.StatusOK) != passes {
			t.Errorf("%s gets %d", target, answer.Code)
		}
	}
}
