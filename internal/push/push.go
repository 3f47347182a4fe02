// Package push copies the images of an OCI layout to a registry.
package push

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/netip"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// Registry is where images go.
type Registry struct {
	// Prefix is a host, with a port and a path if need be. Each image's own name is added to it.
	Prefix string
	// Login, if nil, is looked up where `docker login` and `podman login` keep it.
	Login *authn.Basic
	// PlainHTTP allows a registry without TLS. One on loopback is always allowed.
	PlainHTTP bool
}

// Image is one image of a layout, and its place in the registry.
type Image struct {
	// Name is the layout's, such as ceph:20.
	Name   string
	Tag    name.Tag
	Digest v1.Hash

	// contents is an image, or an index of one for each architecture.
	contents remote.Taggable
}

// Pinned names the image by its digest too, so that a node which has an older one of that tag still pulls it.
func (i Image) Pinned() string { return i.Tag.String() + "@" + i.Digest.String() }

// Images lists the images in dir, and contacts nobody.
func (r Registry) Images(dir string) ([]Image, error) {
	// The errors below quote the prefix.
	if strings.Contains(r.Prefix, "@") || strings.Contains(r.Prefix, "://") {
		return nil, errors.New("give the registry as HOST[:PORT][/PATH], with no scheme, user or digest")
	}
	index, err := layout.ImageIndexFromPath(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s holds no images: give --from the archive's folder images, or one that `keelson-lab export` wrote", dir)
	} else if err != nil {
		return nil, err
	}
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, fmt.Errorf("reading the index in %s: %w", dir, err)
	}
	if len(manifest.Manifests) == 0 {
		return nil, fmt.Errorf("the index in %s lists no image", dir)
	}
	// Strict, or a prefix with no host in it would mean Docker Hub.
	options := []name.Option{name.StrictValidation}
	if r.PlainHTTP {
		options = append(options, name.Insecure)
	}
	var images []Image
	for _, entry := range manifest.Manifests {
		image := Image{Name: entry.Annotations[oci.AnnotationRefName], Digest: entry.Digest}
		if image.Tag, err = name.NewTag(strings.TrimSuffix(r.Prefix, "/")+"/"+image.Name, options...); err != nil {
			return nil, fmt.Errorf("%q is no place for the image %q; give one such as registry.example.com/storage: %w", r.Prefix, image.Name, err)
		}
		if entry.MediaType.IsIndex() {
			image.contents, err = index.ImageIndex(entry.Digest)
		} else {
			image.contents, err = index.Image(entry.Digest)
		}
		if err != nil {
			return nil, fmt.Errorf("reading %s in %s: %w", image.Name, dir, err)
		}
		images = append(images, image)
	}
	return images, nil
}

// Push sends the layers that the registry lacks, and calls progress with the bytes that are there so far.
func (r Registry) Push(ctx context.Context, image Image, progress func(done, total int64)) error {
	login := remote.WithAuthFromKeychain(authn.DefaultKeychain)
	if r.Login != nil {
		login = remote.WithAuth(r.Login)
	}
	network := remote.DefaultTransport
	if !r.PlainHTTP {
		network = tlsOnly{network}
	}
	updates, ended := make(chan v1.Update), make(chan error, 1)
	go func() {
		ended <- remote.Push(image.Tag, image.contents, login, remote.WithContext(ctx), remote.WithProgress(updates), remote.WithTransport(network))
	}()
	for {
		select {
		case update, open := <-updates:
			if !open {
				updates = nil
			} else if update.Error == nil {
				progress(update.Complete, update.Total)
			}
		case err := <-ended:
			return explain(image, err)
		}
	}
}

func explain(image Image, err error) error {
	var refusal *transport.Error
	switch {
	case err == nil:
		return nil
	case errors.As(err, &refusal) && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden):
		return fmt.Errorf("the registry does not let this login write %s: use `docker login`, or --username with --password-stdin", image.Tag.Repository)
	case errors.Is(err, context.Canceled):
		return err
	}
	// Not wrapped, or the command would take a fault of the network for one in reaching Kubernetes.
	return fmt.Errorf("pushing %s: %v", image.Tag, err)
}

// tlsOnly refuses plain HTTP but to loopback. The library would fall back to that for any private address,
// and send the password over it.
type tlsOnly struct{ next http.RoundTripper }

func (t tlsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	host := request.URL.Hostname()
	address, _ := netip.ParseAddr(host)
	if request.URL.Scheme != "https" && host != "localhost" && !address.IsLoopback() {
		return nil, errors.New("a registry without TLS needs --plain-http")
	}
	return t.next.RoundTrip(request)
}
