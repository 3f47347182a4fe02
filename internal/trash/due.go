// Package trash decides when deleted volumes are erased. It reads and writes nothing.
package trash

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
)

// Policy is what a Pool or Filesystem says about its trash.
type Policy struct {
	Keep time.Duration
	// Paused stops volumes from expiring and from being erased early. A purge is still carried out.
	Paused bool
}

// defaultKeep is the API's default for keepDeleted.
const defaultKeep = 24 * time.Hour

// PolicyOf returns the policy of a Pool or Filesystem with that keepDeleted.
func PolicyOf(parent metav1.Object, keepDeleted *metav1.Duration) Policy {
	policy := Policy{Keep: defaultKeep, Paused: isPaused(parent)}
	if keepDeleted != nil {
		policy.Keep = keepDeleted.Duration
	}
	return policy
}

func isPaused(obj metav1.Object) bool {
	return obj.GetAnnotations()[v1alpha1.AnnotationPaused] == "true"
}

// Expiry is when the volume's time in the trash runs out.
func (p Policy) Expiry(volume *v1alpha1.DeletedVolume) time.Time {
	return volume.Spec.Volume.Deleted.Add(p.Keep)
}

// Due reports whether the volume is to be erased, because it has expired or a user has asked.
func (p Policy) Due(volume *v1alpha1.DeletedVolume, now time.Time) bool {
	purged := volume.Spec.Purge != "" && volume.Spec.Purge == volume.Spec.Volume.ID
	expired := !p.Paused && !now.Before(p.Expiry(volume))
	return !Spared(volume) && (purged || expired)
}

// Spared reports whether the volume must not be erased for any reason now.
func Spared(volume *v1alpha1.DeletedVolume) bool {
	return isPaused(volume) || volume.Spec.RestoreTo != nil || volume.Spec.Volume.Held
}
