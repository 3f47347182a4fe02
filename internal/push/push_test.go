package push

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// recorder answers every request itself.
type recorder struct{ asked bool }

func (r *recorder) RoundTrip(*http.Request) (*http.Response, error) {
	r.asked = true
	return &http.Response{Body: io.NopCloser(strings.NewReader(""))}, nil
}

func TestPlainHTTPStaysOnLoopback(t *testing.T) {
	for url, allowed := range map[string]bool{
		"https://registry.example.com/v2/": true, "http://127.0.0.1:5000/v2/": true, "http://[::1]/v2/": true, "http://localhost:5000/v2/": true,
		"http://registry.example.com/v2/": false, "http://192.0.2.1:5000/v2/": false, "http://localhost.example.com/v2/": false,
	} {
		request, err := http.NewRequest(http.MethodGet, url, nil)
		if err != nil {
			t.Fatal(err)
		}
		next := &recorder{}
		response, err := tlsOnly{next}.RoundTrip(request)
		if err == nil {
			err = response.Body.Close()
		}
		if next.asked != allowed || (err == nil) != allowed {
			t.Errorf("%s: sent %t, with %v", url, next.asked, err)
		}
	}
}

func TestImages(t *testing.T) {
	dir := t.TempDir()
	folder, err := layout.Write(dir, empty.Index)
	if err == nil {
		err = folder.AppendImage(empty.Image, layout.WithAnnotations(map[string]string{oci.AnnotationRefName: "ceph:20"}))
	}
	if err != nil {
		t.Fatal(err)
	}
	for prefix, want := range map[string]string{
		"example.com":                 "example.com/ceph:20",
		"example.com:5000/a/b/":       "example.com:5000/a/b/ceph:20",
		"storage":                     "is no place",
		"":                            "is no place",
		"example.com/Storage":         "is no place",
		"https://example.com":         "no scheme",
		"me:secret@example.com/store": "no scheme, user",
	} {
		images, err := Registry{Prefix: prefix}.Images(dir)
		if err == nil && images[0].Tag.Name() != want {
			t.Errorf("%q: got %s, want %s", prefix, images[0].Tag.Name(), want)
		} else if err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret")) {
			t.Errorf("%q: got %v, want %s", prefix, err, want)
		}
	}
}
