package relay

import (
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
