package crush

import (
	"cmp"
	"math"
	"slices"
)

// Domain is a failure domain that a rule can draw.
type Domain struct {
	id, weight int
	// osds may take a copy. A dead end has none, and costs the copy for which it is drawn.
	osds    []int
	deadEnd bool
}

// Domains lists those with weight below a bucket. An OSD that lies in no bucket of the rule's type is a dead end.
func (m *Map) Domains(r *Rule, b *Bucket, isIn func(osd int) bool) (found []Domain) {
	for _, item := range b.Items {
		d, leaves := Domain{id: item, weight: m.weight(item, r.Class)}, []int{item}
		switch {
		case d.weight == 0:
			continue
		case item < 0 && m.byID[item].Kind != r.Domain:
			found = append(found, m.Domains(r, m.byID[item], isIn)...)
			continue
		case item < 0:
			leaves = m.Leaves(m.byID[item])
		case r.Domain != "osd":
			d.deadEnd, leaves = true, nil
		}
		for _, id := range leaves {
			if isIn(id) && m.weight(id, r.Class) > 0 {
				d.osds = append(d.osds, id)
			}
		}
		if d.deadEnd || len(d.osds) > 0 {
			found = append(found, d)
		}
	}
	return found
}

// Choose draws straws as CRUSH does, though with another hash and no limit on its tries. So a change of weight moves
// only the copies that it must, but they lie elsewhere than in a real cluster.
func (m *Map) Choose(domains []Domain, seed, size int) (chosen []int) {
	straw := func(id, weight int) float64 {
		x := uint64(seed)<<32 ^ uint64(uint32(id))
		for range 2 {
			x = (x ^ x>>31 + 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9
		}
		return math.Log(float64(x>>11+1)/(1<<53)) / float64(weight)
	}
	left := slices.Clone(domains)
	for range min(size, len(domains)) {
		best := slices.MaxFunc(left, func(a, b Domain) int { return cmp.Compare(straw(a.id, a.weight), straw(b.id, b.weight)) })
		left = slices.DeleteFunc(left, func(d Domain) bool { return d.id == best.id })
		if !best.deadEnd {
			chosen = append(chosen, slices.MaxFunc(best.osds, func(a, b int) int {
				return cmp.Compare(straw(a, m.Weights[a]), straw(b, m.Weights[b]))
			}))
		}
	}
	return chosen
}
