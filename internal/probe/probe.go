// Package probe is the node's end of `keelson doctor`, and what the two ends say to each other.
package probe

import "time"

// Format is the version of Request and Answer. Fields may be added within it.
const Format = 1

// The commands of keelsond that doctor runs.
const (
	NodeCommand   = "probe-node"
	VolumeCommand = "probe-volume"
)

// Request is one line of JSON on the input of NodeCommand. One with nothing to examine is answered at once.
type Request struct {
	Format  int      `json:"format"`
	Folders []string `json:"folders,omitempty"`
	Servers []Server `json:"servers,omitempty"`
}

// Server is a TCP server that a node must reach.
type Server struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	// Greeting is what it says first, if anything. A kernel accepts connections for a process that hangs.
	Greeting string `json:"greeting,omitempty"`
}

// Answer has an entry for each of the request's folders and servers, in their order.
type Answer struct {
	Format int       `json:"format"`
	Now    time.Time `json:"now"`
	Spaces []Space   `json:"spaces,omitempty"`
	// Failures has an empty text for a server that answered.
	Failures []string `json:"failures,omitempty"`
}

// Space is that of the filesystem which holds a folder, or would hold it.
type Space struct {
	Total     int64  `json:"totalBytes"`
	Available int64  `json:"availableBytes"`
	ReadOnly  bool   `json:"readOnly,omitempty"`
	Error     string `json:"error,omitempty"`
}
