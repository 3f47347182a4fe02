//go:build lab

package scenario

import "fmt"

// DeletionRefused waits until Kubernetes refuses to delete an object, with a message that has all the parts.
func (w *World) DeletionRefused(object string, parts ...string) {
	w.Helper()
	w.Await(func() error {
		_, err := w.TryKubectl("delete", object, "--dry-run=server")
		return Holds(fmt.Sprint(err), append(parts, "Forbidden")...)
	})
}

// SlipDeletion starts the deletion of an object that is in use, as a request does that comes just before its
// first volume or Bucket has been counted.
func (w *World) SlipDeletion(object string) {
	w.Helper()
	const binding = "validatingadmissionpolicybinding/keelson-data-in-use"
	w.Patch(binding, "validationActions: [Audit]")
	w.Delete(object, "--wait=false")
	w.Patch(binding, "validationActions: [Deny]")
}
