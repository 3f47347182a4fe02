// Package lists has the functions on slices that the simulation needs, and that the standard library lacks.
package lists

// Map converts each item. Its result is never nil, so that JSON has [] as Ceph writes it.
func Map[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// Count counts the items that match.
func Count[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}

// Find returns the first item that matches, or nil. It passes over items that are nil.
func Find[T any](items []*T, match func(*T) bool) *T {
	for _, item := range items {
		if item != nil && match(item) {
			return item
		}
	}
	return nil
}
