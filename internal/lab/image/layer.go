package image

import (
	"archive/tar"
	"context"
	"io"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"keelson.dev/keelson/internal/lab/folder"
)

const layerFile = "layer.tar"

// layer is a tar file, left uncompressed because it never crosses a network.
type layer struct {
	path   string
	Hash   v1.Hash `json:"digest"`
	Length int64   `json:"size"`
}

func (l layer) Digest() (v1.Hash, error)             { return l.Hash, nil }
func (l layer) DiffID() (v1.Hash, error)             { return l.Hash, nil }
func (l layer) Size() (int64, error)                 { return l.Length, nil }
func (l layer) Compressed() (io.ReadCloser, error)   { return os.Open(l.path) }
func (l layer) Uncompressed() (io.ReadCloser, error) { return os.Open(l.path) }
func (l layer) MediaType() (types.MediaType, error)  { return types.OCIUncompressedLayer, nil }

func measure(path string) (layer, error) {
	file, err := os.Open(path)
	if err != nil {
		return layer{}, err
	}
	defer func() { _ = file.Close() }()
	hash, length, err := v1.SHA256(file)
	return layer{path, hash, length}, err
}

// cachedLayer keeps the digest beside the layer, so that a cached start reads none of it.
func (b Builder) cachedLayer(ctx context.Context, name string, build func(dir string) error) (layer, error) {
	dir, err := b.Cache.Cached(ctx, name, func(dir string) error {
		if err := build(dir); err != nil {
			return err
		}
		l, err := measure(filepath.Join(dir, layerFile))
		if err != nil {
			return err
		}
		return folder.WriteJSON(filepath.Join(dir, "layer.json"), l)
	})
	if err != nil {
		return layer{}, err
	}
	l := layer{path: filepath.Join(dir, layerFile)}
	err = folder.ReadJSON(filepath.Join(dir, "layer.json"), &l)
	return l, err
}

func writeTar(path string, fill func(*tar.Writer) error) error {
	return folder.Replace(path, 0o600, func(w io.Writer) error {
		archive := tar.NewWriter(w)
		if err := fill(archive); err != nil {
			return err
		}
		return archive.Close()
	})
}

// addFile leaves out times and owners, so that the same content gives the same digest.
func addFile(archive *tar.Writer, name, source string, mode int64) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: info.Size()}); err != nil {
		return err
	}
	_, err = io.Copy(archive, file)
	return err
}

func addBytes(archive *tar.Writer, name string, data []byte) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(data))}); err != nil {
		return err
	}
	_, err := archive.Write(data)
	return err
}

func addFolders(archive *tar.Writer, mode int64, names ...string) error {
	for _, name := range names {
		if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: mode}); err != nil {
			return err
		}
	}
	return nil
}
