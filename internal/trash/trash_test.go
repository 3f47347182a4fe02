package trash

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

type edit func(*v1alpha1.DeletedVolume)

func paused(v *v1alpha1.DeletedVolume) {
	v.Annotations = map[string]string{v1alpha1.AnnotationPaused: "true"}
}
func held(v *v1alpha1.DeletedVolume)      { v.Spec.Volume.Held = true }
func erasing(v *v1alpha1.DeletedVolume)   { v.Spec.Volume.Erasing = true }
func restoring(v *v1alpha1.DeletedVolume) { v.Spec.RestoreTo = &v1alpha1.ClaimName{} }
func purge(id string) edit                { return func(v *v1alpha1.DeletedVolume) { v.Spec.Purge = id } }

// deleted returns a volume that has been in the trash for that long at the start.
func deleted(name string, age time.Duration, edits ...edit) *v1alpha1.DeletedVolume {
	volume := &v1alpha1.DeletedVolume{ObjectMeta: metav1.ObjectMeta{Name: name}}
	volume.Spec.Volume = v1alpha1.TrashedVolume{ID: name, Deleted: metav1.NewTime(start.Add(-age))}
	for _, edit := range edits {
		edit(volume)
	}
	return volume
}

func parent(key string, fullness driver.Fullness, volumes ...*v1alpha1.DeletedVolume) Parent {
	return Parent{Key: key, Fullness: fullness, Used: 1000, Volumes: volumes}
}

func names(choices []Choice) string {
	var all []string
	for _, choice := range choices {
		all = append(all, choice.Volume.Name)
	}
	return strings.Join(all, " ")
}

func TestDue(t *testing.T) {
	day := PolicyOf(&v1alpha1.Filesystem{}, nil)
	for name, c := range map[string]struct {
		policy Policy
		volume *v1alpha1.DeletedVolume
		want   bool
	}{
		"without keepDeleted it is kept for a day": {day, deleted("a", 23*time.Hour), false},
		"it expires":                              {day, deleted("a", 24*time.Hour), true},
		"keepDeleted 0 keeps nothing":             {PolicyOf(&v1alpha1.Pool{}, &metav1.Duration{}), deleted("a", 0), true},
		"a purge names it":                        {day, deleted("a", 0, purge("a")), true},
		"a purge names another":                   {day, deleted("a", 0, purge("b")), false},
		"it is paused":                            {day, deleted("a", 48*time.Hour, paused, purge("a")), false},
		"it is held":                              {day, deleted("a", 48*time.Hour, held, purge("a")), false},
		"it is being restored":                    {day, deleted("a", 48*time.Hour, restoring), false},
		"nothing expires while the parent pauses": {Policy{Paused: true}, deleted("a", 48*time.Hour), false},
		"a purge works while the parent pauses":   {Policy{Paused: true}, deleted("a", 0, purge("a")), true},
	} {
		if got := c.policy.Due(c.volume, start); got != c.want {
			t.Errorf("%s: due is %t", name, got)
		}
	}
}

func TestWhatGivesWay(t *testing.T) {
	const hour = time.Hour
	pausedParent := parent("pool.a", driver.Full, deleted("old", 9*hour))
	pausedParent.Policy.Paused = true
	for name, c := range map[string]struct {
		parents []Parent
		want    string
	}{
		"nothing while the disks have room, as at a quota": {[]Parent{parent("pool.a", driver.HasRoom, deleted("old", 9*hour))}, ""},
		"nothing in its first hour while writes go on":     {[]Parent{parent("pool.a", driver.NearlyFull, deleted("new", 59*time.Minute))}, ""},
		"the oldest when writes would soon stop":           {[]Parent{parent("pool.a", driver.NearlyFull, deleted("a", 2*hour), deleted("old", 3*hour))}, "old"},
		"a new one once writes have stopped":               {[]Parent{parent("pool.a", driver.Full, deleted("new", 0))}, "new"},
		"the oldest of all parents": {[]Parent{
			parent("pool.a", driver.Full, deleted("block", hour)), parent("filesystem.a", driver.Full, deleted("file", 2*hour)),
		}, "file"},
		"nothing from disks that have room": {[]Parent{
			parent("pool.hdd", driver.HasRoom, deleted("old", 9*hour)), parent("pool.ssd", driver.Full),
		}, ""},
		"stopped writes come first, whatever is being erased elsewhere": {[]Parent{
			parent("pool.hdd", driver.NearlyFull, deleted("old", 9*hour), deleted("going", 9*hour, erasing)), parent("pool.ssd", driver.Full, deleted("new", 0)),
		}, "new"},
		"none that is paused, held or being restored": {[]Parent{
			parent("pool.a", driver.Full, deleted("a", 9*hour, paused), deleted("b", 9*hour, held), deleted("c", 9*hour, restoring), deleted("new", 0)),
		}, "new"},
		"none of a paused parent": {[]Parent{pausedParent}, ""},
		"none while another parent's volume is being erased": {[]Parent{
			parent("pool.a", driver.Full, deleted("old", hour)), parent("pool.b", driver.Full, deleted("going", 0, erasing)),
		}, ""},
	} {
		first, shortage := Shortage{}.Next(c.parents, start)
		second, _ := shortage.Next(c.parents, start.Add(settleTime))
		if len(first) > 0 || names(second) != c.want {
			t.Errorf("%s: chose %q at first sight and then %q, want nothing and then %q", name, names(first), names(second), c.want)
		}
	}
}

// simulate looks every five seconds for a span, and returns each choice with its second. It calls change after each look.
func simulate(p *Parent, span time.Duration, change func(elapsed time.Duration, chosen []Choice)) (log []string) {
	var shortage Shortage
	for elapsed := time.Duration(0); elapsed <= span; elapsed += 5 * time.Second {
		var chosen []Choice
		if chosen, shortage = shortage.Next([]Parent{*p}, start.Add(elapsed)); len(chosen) > 0 {
			log = append(log, fmt.Sprintf("%.0f: %s", elapsed.Seconds(), names(chosen)))
		}
		change(elapsed, chosen)
	}
	return log
}

func TestPaceOfGivingWay(t *testing.T) {
	remove := func(p *Parent, chosen []Choice) {
		p.Volumes = slices.DeleteFunc(p.Volumes, func(v *v1alpha1.DeletedVolume) bool {
			return slices.ContainsFunc(chosen, func(c Choice) bool { return c.Volume == v })
		})
	}
	for name, c := range map[string]struct {
		fullness driver.Fullness
		span     time.Duration
		change   func(p *Parent, elapsed time.Duration, chosen []Choice)
		want     []string
	}{
		"it stops once there is room": {driver.Full, time.Minute, func(p *Parent, _ time.Duration, chosen []Choice) {
			if remove(p, chosen); len(chosen) > 0 {
				p.Fullness = driver.HasRoom
			}
		}, []string{"15: a"}},
		"one at a time while writes go on": {driver.NearlyFull, time.Minute, func(p *Parent, _ time.Duration, chosen []Choice) {
			remove(p, chosen)
		}, []string{"15: a", "30: b", "45: c", "60: d"}},
		"ever more while writes stay stopped": {driver.Full, time.Minute, func(p *Parent, _ time.Duration, chosen []Choice) {
			remove(p, chosen)
		}, []string{"15: a", "30: b", "45: c d", "60: e f g h"}},
		"it waits while space is still being freed": {driver.Full, 80 * time.Second, func(p *Parent, elapsed time.Duration, chosen []Choice) {
			if remove(p, chosen); elapsed >= 15*time.Second && elapsed < time.Minute {
				p.Used--
			}
		}, []string{"15: a", "75: b"}},
		"it waits for an erase that makes progress": {driver.Full, 5 * time.Minute, func(p *Parent, elapsed time.Duration, _ []Choice) {
			if elapsed >= 15*time.Second {
				p.Volumes[0].Spec.Volume.Erasing, p.Volumes[0].Spec.Volume.ErasedPercent = true, int32(elapsed/time.Minute)
			}
		}, []string{"15: a"}},
		"an erase that is stuck is not waited for": {driver.Full, 150 * time.Second, func(p *Parent, elapsed time.Duration, _ []Choice) {
			p.Volumes[0].Spec.Volume.Erasing = elapsed >= 15*time.Second
		}, []string{"15: a", "150: b"}},
		"one that fails to be erased goes last": {driver.NearlyFull, 30 * time.Second, func(*Parent, time.Duration, []Choice) {}, []string{"15: a", "30: b"}},
	} {
		p := parent("pool.a", c.fullness)
		for i, name := range strings.Fields("a b c d e f g h i") {
			p.Volumes = append(p.Volumes, deleted(name, time.Duration(20-i)*time.Hour))
		}
		if got := simulate(&p, c.span, func(elapsed time.Duration, chosen []Choice) { c.change(&p, elapsed, chosen) }); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
