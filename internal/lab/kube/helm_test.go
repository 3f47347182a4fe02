package kube

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/fstest"
)

func TestFetchHelm(t *testing.T) {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	if err := errors.Join(archive.AddFS(fstest.MapFS{"linux-" + runtime.GOARCH + "/helm": {Data: []byte("helm")}}), archive.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	path, dir := "/helm-v1.2.3-linux-"+runtime.GOARCH+".tar.gz", t.TempDir()
	site := serve(t, map[string]string{path: packed.String(), path + ".sha256": checksum(packed.String()) + "\n"}).kubernetes
	if err := fetchHelm(t.Context(), site, "1.2.3", dir); err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(filepath.Join(dir, "helm")); string(got) != "helm" {
		t.Errorf("got %q, %v", got, err)
	}
}
