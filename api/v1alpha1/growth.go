package v1alpha1

// Growth describes a disk that has been enlarged since it was formatted.
type Growth struct {
	// FromBytes is the size at which it was formatted.
	FromBytes int64 `json:"fromBytes"`
	// ToBytes is its size now.
	ToBytes int64 `json:"toBytes"`
	// UsableBytes is how much of it the storage system has taken into use.
	UsableBytes int64 `json:"usableBytes"`
}

// Pending reports whether there is space that the storage system has yet to take. It is false for nil.
func (g *Growth) Pending() bool { return g != nil && g.UsableBytes < g.ToBytes }
