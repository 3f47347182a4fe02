package driver

import (
	"context"

	"keelson.dev/keelson/api/v1alpha1"
)

// Keys is implemented by a System that offers ClientKeys.
type Keys interface {
	// EnsureKey makes the key, corrects what it reaches, and replaces it when spec.rotation has changed.
	// It returns the data of the client's Secret.
	EnsureKey(ctx context.Context, c *Cluster, key *v1alpha1.ClientKey, grant Grant) (map[string][]byte, error)
	// RevokeKey returns nil if there is no such key.
	RevokeKey(ctx context.Context, c *Cluster, key *v1alpha1.ClientKey) error
}

// Grant holds those of a ClientKey's pools and filesystems that exist. The key reaches nothing else.
type Grant struct {
	Pools       []*v1alpha1.Pool
	Filesystems []*v1alpha1.Filesystem
}
