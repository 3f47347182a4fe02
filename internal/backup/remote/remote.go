// Package remote reads and writes a folder in any S3, and words its failures for the conditions of a backup.
package remote

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"io"
	"iter"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"keelson.dev/keelson/kit"
)

// With errors.Is, these match the errors of a target.
const (
	ErrUnreachable   = kit.Cause("TargetUnreachable")
	ErrFull          = kit.Cause("TargetFull")
	ErrRefused       = kit.Cause("TargetRefused")
	ErrWrongPassword = kit.Cause("WrongPassword")
	ErrLocked        = kit.Cause("Locked")
)

// Location is a bucket, or a prefix in one, with the keys to it.
type Location struct {
	// URL has the form https://server/bucket/prefix.
	URL       string `json:"url"`
	AccessKey string `json:"accessKey"`
	SecretKey string `json:"secretKey"`
	// Region is asked of the server if it is empty.
	Region string `json:"region,omitempty"`
	// CA holds certificates in PEM, which are trusted beside the system's.
	CA string `json:"ca,omitempty"`
}

// Folder is an open Location. Its methods take names below the prefix.
type Folder struct {
	Client minio.Core
	Bucket string
	prefix string
}

// Open sends no request.
func (l Location) Open() (*Folder, error) {
	address, err := url.Parse(l.URL)
	if err != nil {
		return nil, kit.Stalled("InvalidSpec", "The URL cannot be read: %v", err)
	}
	transport, err := l.Transport()
	if err != nil {
		return nil, err
	}
	client, err := minio.NewCore(address.Host, &minio.Options{
		Creds: credentials.NewStaticV4(l.AccessKey, l.SecretKey, ""), Secure: address.Scheme == "https", Region: l.Region,
		Transport: transport, MaxRetries: 2,
	})
	if err != nil {
		return nil, kit.Stalled("InvalidSpec", "The URL cannot be used: %v", err)
	}
	bucket, prefix, _ := strings.Cut(strings.Trim(path.Clean(address.Path), "/"), "/")
	return &Folder{Client: *client, Bucket: bucket, prefix: prefix}, nil
}

// Transport trusts the Location's certificate authority, and leaves compressed contents as they are.
func (l Location) Transport() (*http.Transport, error) {
	transport, err := minio.DefaultTransport(true)
	if err != nil {
		return nil, err
	}
	transport.DialContext = (&net.Dialer{Timeout: 10 * time.Second, KeepAlive: 15 * time.Second}).DialContext
	if l.CA == "" {
		return transport, nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	} else if !roots.AppendCertsFromPEM([]byte(l.CA)) {
		return nil, kit.Stalled("InvalidSecret", "The entry ca.crt holds no certificate in PEM")
	}
	transport.TLSClientConfig.RootCAs = roots
	return transport, nil
}

// Below returns a folder in this one.
func (f *Folder) Below(name string) *Folder { return &Folder{f.Client, f.Bucket, f.Key(name)} }

// Key returns the key in the bucket for a name in the folder.
func (f *Folder) Key(name string) string { return path.Join(f.prefix, name) }

// Read returns a small object.
func (f *Folder) Read(ctx context.Context, name string) ([]byte, error) {
	const largest = 8 << 20
	body, _, _, err := f.Client.GetObject(ctx, f.Bucket, f.Key(name), minio.GetObjectOptions{})
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(body, largest))
	return data, errors.Join(err, body.Close())
}

// Write stores a small object.
func (f *Folder) Write(ctx context.Context, name string, data []byte) error {
	sum := sha256.Sum256(data)
	return f.Stream(ctx, name, bytes.NewReader(data), int64(len(data)), hex.EncodeToString(sum[:]))
}

// Stream stores an object whose SHA-256 is known. The request is signed as a whole: Ceph refuses minio-go's signature by
// chunks, which leaves the Content-Type out.
func (f *Folder) Stream(ctx context.Context, name string, data io.Reader, size int64, sha256Hex string) error {
	_, err := f.Client.PutObject(ctx, f.Bucket, f.Key(name), data, size, "", sha256Hex, minio.PutObjectOptions{DisableContentSha256: true})
	return err
}

// Remove returns nil if there is no such object.
func (f *Folder) Remove(ctx context.Context, name string) error {
	if err := f.Client.RemoveObject(ctx, f.Bucket, f.Key(name), minio.RemoveObjectOptions{}); !IsMissing(err) {
		return err
	}
	return nil
}

// Entry is an object in a listing.
type Entry struct {
	// Name is relative to the Folder.
	Name string
	Size int64
	ETag string
}

// List yields all objects below a name, at any depth.
func (f *Folder) List(ctx context.Context, below string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		prefix := f.Key(below) + "/"
		for object := range f.Client.ListObjectsIter(ctx, f.Bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
			if strings.HasSuffix(object.Key, "/") {
				// Some servers and tools mark folders with empty objects.
				continue
			}
			if !yield(Entry{path.Join(below, strings.TrimPrefix(object.Key, prefix)), object.Size, object.ETag}, object.Err) || object.Err != nil {
				return
			}
		}
		// The listing ends without an error of its own when the context does.
		if ctx.Err() != nil {
			yield(Entry{}, ctx.Err())
		}
	}
}

// IsMissing reports whether the server has said that an object does not exist, in a bucket that does.
func IsMissing(err error) bool {
	response, _ := errors.AsType[minio.ErrorResponse](err)
	return response.Code == minio.NoSuchKey
}

// fullCodes are those of Ceph, MinIO and Backblaze.
var fullCodes = []string{"QuotaExceeded", "InsufficientCapacity", "XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "storage_cap_exceeded"}

// Explain turns the error of a request into ErrFull, ErrRefused or ErrUnreachable.
func Explain(err error) error {
	response, answered := errors.AsType[minio.ErrorResponse](err)
	switch status := response.StatusCode; {
	case err == nil:
		return nil
	case status == http.StatusInsufficientStorage || slices.Contains(fullCodes, response.Code):
		return kit.Stalled(string(ErrFull), "The target is full (%s). Give it more space, and this goes on by itself", response.Code)
	case response.Code == minio.NoSuchBucket:
		return kit.Stalled(string(ErrRefused), "The target has no such bucket. Create it, or correct the BackupTarget's url")
	case answered && status < http.StatusInternalServerError && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests &&
		response.Code != "RequestTimeout":
		return kit.Stalled(string(ErrRefused), "The target answers %d %s. Check the BackupTarget's url, and the keys in its Secret", status, response.Code)
	}
	return kit.Waiting(string(ErrUnreachable), "The target cannot be reached: %v", err)
}
