package glusterfs

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/drivers/glusterfs/glusterd"
)

// scene has a node for each word. Its letters say that the node has a brick, is leaving, is down, or has files pending.
func scene(replicas int, words string) (vol volume, places []place) {
	vol.Name, vol.Options = "v", []glusterd.Option{{Name: optionReplicas, Value: strconv.Itoa(replicas)}}
	for i, word := range strings.Fields(words) {
		p := place{member: &member{Node: fmt.Sprint("n", i)}, device: device{ID: fmt.Sprint("d", i)}, leaving: strings.Contains(word, "l")}
		b := glusterd.Brick{Pending: strings.Count(word, "p")}
		if !strings.Contains(word, "d") {
			p.state.Space.Total, b.Uptime = 1, time.Hour
		}
		if places = append(places, p); strings.Contains(word, "b") {
			vol.bricks = append(vol.bricks, brick{place: p, Brick: b})
		}
	}
	return vol, places
}

func TestNextMove(t *testing.T) {
	for _, c := range []struct {
		replicas    int
		nodes, want string
	}{
		{3, "b b b -", "nothing"},
		{3, "b b bd -", "nothing"},
		{3, "b b bl -", "add n3"},
		{3, "b b bl", "nowhere to go"},
		{3, "b b bl d", "nowhere to go"},
		{3, "bp b bl b", "yet to be healed"},
		{3, "b bd bl b", "is down"},
		{3, "b b bl b", "remove n2"},
		{3, "bp b bld -", "remove n2"},
		{3, "b bd bld -", "last copy"},
		{1, "bld -", "last copy"},
		{2, "b b b", "remove n2"},
		{3, "b - -", "add n1"},
	} {
		remove, add, err := nextMove(scene(c.replicas, c.nodes))
		got := "nothing"
		switch {
		case err != nil:
			got = err.Error()
		case remove != nil:
			got = "remove " + remove.Node
		case add != nil:
			got = "add " + add.Node
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%d replicas on %q: got %s, want %s", c.replicas, c.nodes, got, c.want)
		}
	}
}
