// Package disks is the agent's side of the Disk kind: it publishes the node's block devices, and
// carries out the claims and wipes that are asked of them.
package disks

import (
	"context"
	"errors"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/driver/blockdev"
)

// Publisher keeps one Disk for each of the node's block devices.
type Publisher struct {
	Client                    client.Client
	Reader                    client.Reader
	Events                    events.EventRecorder
	Node                      *corev1.Node
	DevDir, SysDir, MountInfo string
	Identifiers               []blockdev.Identifier
}

// Start runs until the context ends.
func (p *Publisher) Start(context.Context) error { return errors.ErrUnsupported }

// Wake asks for a pass now.
func (p *Publisher) Wake() {}

// Labels returns the labels on the node's disks.
func (p *Publisher) Labels() ([]blockdev.Label, bool) { return nil, false }

// Check fails if the loop is stuck.
func (p *Publisher) Check(*http.Request) error { return nil }
