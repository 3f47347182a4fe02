package crush

import (
	"encoding/binary"
	"fmt"
	"syscall"

	"keelson.dev/keelson/drivers/ceph/internal/sim/command"
	"keelson.dev/keelson/drivers/ceph/internal/sim/lists"
)

// Encode writes Ceph's binary form with only the numbers of tries in it: no buckets, no names, and one step a rule.
func (m *Map) Encode() []byte {
	const magic, setChooseTries = 0x10000, 8
	words := []int{magic, 0, len(m.rules), 0}
	for _, r := range m.rules {
		words = append(words, 1, 1, r.ID, setChooseTries*command.Bit(r.Tries > 0), r.Tries, 0)
	}
	var encoded []byte
	for _, word := range append(words, 0, 0, 0, 0, 0, m.tries) {
		encoded = binary.LittleEndian.AppendUint32(encoded, uint32(word))
	}
	return encoded
}

// Decode takes the numbers of tries from a map that Encode has written, as "osd setcrushmap" does.
func (m *Map) Decode(a command.Args) error {
	if a.Has("prior_version") && a.Number("prior_version") != m.Version {
		return command.Refuse(syscall.EPERM, "prior_version %d != crush version %d", a.Number("prior_version"), m.Version)
	}
	if len(a.Input) != len(m.Encode()) {
		return command.Refuse(syscall.EINVAL, "Failed to parse crushmap")
	}
	word := func(i int) int { return int(binary.LittleEndian.Uint32(a.Input[4*i:])) }
	for i, r := range m.rules {
		r.Tries = word(4 + 6*i + 4)
	}
	m.tries = word(len(a.Input)/4 - 1)
	return nil
}

// Dump is the answer to "osd crush dump" in a cluster that has these OSDs.
func (m *Map) Dump(osds []int) any {
	devices, buckets := []command.Object{}, []command.Object{}
	for _, id := range osds {
		device := command.Object{"id": id, "name": fmt.Sprint("osd.", id)}
		if class := m.Classes[id]; class != "" {
			device["class"] = class
		}
		if m.Classes[id] != "" || m.Parents[id] != nil {
			devices = append(devices, device)
		}
	}
	// Ceph keeps a shadow of each bucket for each class, which holds only the OSDs of that class.
	for i, class := range append([]string{""}, m.AllClasses()...) {
		for _, b := range m.buckets {
			items := []command.Object{}
			for _, item := range b.Items {
				if item < 0 || m.InClass(item, class) {
					items = append(items, command.Object{"id": item + i*m.lastID*command.Bit(item < 0), "weight": m.weight(item, class), "pos": len(items)})
				}
			}
			buckets = append(buckets, command.Object{"id": b.ID + i*m.lastID, "name": shadowName(b.Name, class), "type_name": b.Kind, "items": items})
		}
	}
	return command.Object{"devices": devices, "buckets": buckets, "rules": lists.Map(m.rules, (*Rule).dump), "tunables": command.Object{"choose_total_tries": m.tries}}
}

func shadowName(bucket, class string) string {
	if class == "" {
		return bucket
	}
	return bucket + "~" + class
}

func (r *Rule) dump() command.Object {
	var steps []command.Object
	choose, mode := "chooseleaf", "firstn"
	if r.Domain == "osd" {
		choose = "choose"
	}
	if r.Erasure {
		mode, steps = "indep", []command.Object{{"op": "set_chooseleaf_tries", "num": 5}, {"op": "set_choose_tries", "num": r.Tries}}
	}
	steps = append(steps, command.Object{"op": "take", "item_name": shadowName(r.Root, r.Class)},
		command.Object{"op": fmt.Sprint(choose, "_", mode), "num": 0, "type": r.Domain}, command.Object{"op": "emit"})
	return command.Object{"rule_id": r.ID, "rule_name": r.Name, "steps": steps}
}
