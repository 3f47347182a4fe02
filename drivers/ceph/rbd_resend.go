package ceph

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/drivers/ceph/internal/link"
)

// resendRequests makes every client repeat its open requests for an object. A kernel that has dropped a list of
// snapshots waits for another answer until then, and cannot take a new snapshot into account or be unmapped.
//
// Clients repeat requests when a placement group gets another primary OSD. So the group is handed to its second OSD,
// which gives it back by itself. A group on one OSD has no second; restarting that OSD has the same effect.
func resendRequests(conn *rados.Conn, pool, object string) error {
	type command struct {
		Prefix string `json:"prefix"`
		Format string `json:"format"`
		Pool   string `json:"pool,omitempty"`
		Object string `json:"object,omitempty"`
		Group  string `json:"pgid,omitempty"`
		OSDs   []int  `json:"id,omitempty"`
	}
	send := func(c command) ([]byte, error) {
		c.Format = "json"
		request, err := json.Marshal(c)
		if err != nil {
			return nil, err
		}
		out, text, err := conn.MonCommand(request)
		if err != nil {
			return nil, fmt.Errorf("ceph %s: %s: %w", c.Prefix, text, err)
		}
		return out, nil
	}
	place, err := link.Decode[struct {
		Group  string `json:"pgid"`
		Acting []int  `json:"acting"`
	}](send(command{Prefix: "osd map", Pool: pool, Object: object}))
	if err != nil || len(place.Acting) < 2 {
		return err
	}
	_, err = send(command{Prefix: "osd pg-temp", Group: place.Group, OSDs: slices.Concat(place.Acting[1:], place.Acting[:1])})
	return err
}
