package sites

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
)

// IsApart reports whether this site has severed a Bucket.
func (l *Ledger) IsApart(bucket Bucket) bool {
	return slices.ContainsFunc(l.Apart, func(b Bucket) bool { return b.Store == bucket.Store && b.S3Name == bucket.S3Name })
}

// NoteApart records that this site has severed a Bucket.
func (l *Ledger) NoteApart(bucket Bucket) {
	if !l.IsApart(bucket) {
		l.Apart = append(l.Apart, Bucket{Name: bucket.Name, Store: bucket.Store, S3Name: bucket.S3Name, Since: bucket.Since})
	}
}

// Discarded returns the Bucket to which a resync moves another's objects. token is that of the site's Ledger.
func Discarded(namespace, name, token string) *v1alpha1.Bucket {
	// A Bucket's name has at most 56 characters.
	start := strings.TrimRight(name[:min(len(name), 35)], ".")
	return &v1alpha1.Bucket{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: fmt.Sprintf("%s-discarded-%.5x", start, sha256.Sum256([]byte(name+"/"+token))),
	}}
}

// awaitsResync is true of a Bucket to which a Mirror has yet to move what it discards.
func awaitsResync(m *v1alpha1.Mirror, name string) bool {
	return (m.Status.Diverged || m.Status.State == v1alpha1.MirrorResyncing) && slices.ContainsFunc(m.Status.Buckets, func(b v1alpha1.MirroredBucket) bool {
		return Discarded(m.Namespace, b.Name, m.Status.Epoch).Name == name
	})
}

var discardedName = regexp.MustCompile(`-discarded-[0-9a-f]{10}$`)
