package cli_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

func TestPush(t *testing.T) {
	const password = "correct horse"
	logins, dir := t.TempDir(), t.TempDir()
	t.Setenv("DOCKER_CONFIG", logins)
	must(t, os.WriteFile(filepath.Join(logins, "config.json"), []byte("{}"), 0o600))
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, given, _ := r.BasicAuth(); user != "admin" || given != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	}))
	defer server.Close()
	host := server.Listener.Addr().String()

	run(t, nil, "push", host, "--from", dir).fails("holds no images")
	folder, err := layout.Write(dir, empty.Index)
	must(t, err)
	var pinned []string
	for _, imageName := range []string{"keelson:1", "ceph:20"} {
		image, err := random.Image(1<<16, 2)
		must(t, err)
		must(t, folder.AppendImage(image, layout.WithAnnotations(map[string]string{oci.AnnotationRefName: imageName})))
		digest, err := image.Digest()
		must(t, err)
		pinned = append(pinned, fmt.Sprintf("%s/storage/%s@%s", host, imageName, digest))
	}
	push := func(in string, flags ...string) result {
		return run(t, strings.NewReader(in), append([]string{"push", host + "/storage", "--from", dir}, flags...)...)
	}
	push("").fails("does not let this login write")
	push("", "--username", "admin").fails("together")
	push("\n", "--username", "admin", "--password-stdin").fails("must hold a password")
	push("wrong", "--username", "admin", "--password-stdin").fails("does not let this login write")
	push(password+"\r\n", "--username", "admin", "--password-stdin").prints("keelson install --image "+pinned[0], "spec.image: "+pinned[1]).omits(password)

	login := base64.StdEncoding.EncodeToString([]byte("admin:" + password))
	must(t, os.WriteFile(filepath.Join(logins, "config.json"), fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, host, login), 0o600))
	push("").prints("Pushed.")

	open := httptest.NewServer(store)
	defer open.Close()
	for _, text := range pinned {
		reference, err := name.ParseReference(strings.Replace(text, host, open.Listener.Addr().String(), 1))
		must(t, err)
		image, err := remote.Image(reference)
		must(t, err)
		must(t, validate.Image(image))
	}
}
