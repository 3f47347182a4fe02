package osd

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/model"
)

// placement is what a node needs in the CRUSH map. It is applied in the order of its fields.
type placement struct {
	edits []client.Write
	// record stores the node's Host, if that has changed.
	record []client.Write
	// adds counts the edits that only add an OSD. If all do, their order does not matter.
	adds int
}

// Place puts a node's new OSDs in the CRUSH map, with no weight, and has its host bucket follow its labels.
func (o *OSDs) Place(ctx context.Context, ceph *client.Client, node driver.Node, options v1alpha1.CephOptions) error {
	if len(node.Devices) == 0 {
		return nil
	}
	decide := func() (placement, error) {
		m, err := ReadMaps(ctx, ceph.Reader)
		if err != nil {
			return placement{}, err
		}
		return m.place(node, options)
	}
	p, err := decide()
	if err != nil {
		return err
	}
	if len(p.edits) > 0 && (node.Zone != "" || node.Rack != "") {
		// Two nodes could otherwise give one name to different buckets.
		done, err := o.naming.Take(ctx, "")
		if err != nil {
			return err
		}
		defer done()
		if p, err = decide(); err != nil {
			return err
		}
	}
	send := ceph.Do
	if p.adds == len(p.edits) {
		send = ceph.DoAll
	}
	if err := send(ctx, p.edits...); err != nil {
		return err
	}
	return ceph.Do(ctx, p.record...)
}

// place decides where a node's host and OSDs go. An OSD is placed only before it has had weight, so that one which an
// administrator has taken out of the map stays out.
func (m Maps) place(node driver.Node, options v1alpha1.CephOptions) (p placement, err error) {
	last, from, err := hostFor(m.Records, node)
	if err != nil {
		return p, err
	}
	host, above, moves := placeHost(node, m.Crush, last)
	if last == nil {
		host.Bucket = cmp.Or(m.unclaimedHost(node), host.Bucket)
	}
	if moves {
		p.edits = append(p.edits, client.NewWrite("osd crush move", client.Arg("name", host.Bucket), client.Arg("args", above)))
	}
	if from != node.Name {
		p.record = handOver(m.Records, from, node.Name)
	}
	if last == nil || *last != host || from != node.Name {
		p.record = append(p.record, client.SetRecord(HostRecords+node.Name, host))
	}
	location := []string{"host=" + host.Bucket}
	if m.Crush.Bucket(host.Bucket) == nil {
		location = append(location, above...)
	}
	classChanged := last != nil && host.Class != "" && host.Class != last.Class
	var reclassed []string
	for _, u := range unitsOf(node) {
		osd := m.OSDs.ByUUID(u.uuid)
		if osd == nil || u.missing() {
			continue
		}
		record, err := m.Records.OfOSD(u.uuid)
		if err != nil {
			return p, err
		}
		id, class, home := strconv.Itoa(osd.ID), m.Crush.Class(osd.ID), m.Crush.Parent(osd.ID)
		put := func(prefix string) client.Write {
			weight := m.Crush.Weight(osd.ID)
			return client.NewWrite(prefix, client.Arg("id", osd.ID), client.Arg("weight", weight), client.Arg("args", location))
		}
		if home != "" {
			if edits := u.followGroup(node, id, class, record); len(edits) > 0 {
				p.edits = append(p.edits, edits...)
				continue
			}
		}
		switch {
		case home == "" && record.Owed == 0 && last != nil && u.data.Formatted:
			continue
		case home == "":
			if record.Owed == 0 {
				// It is new, but its record was lost with the monitors, or an earlier release registered it.
				record.Owed = firstWeight(u.data)
				p.edits = append(p.edits, store(u.uuid, record))
			}
			p.edits, p.adds = append(p.edits, put("osd crush add")), p.adds+1
		case home != host.Bucket && NodeOf(m.Records, home) != "":
			// Its disk has come from another node.
			p.edits = append(p.edits, put("osd crush create-or-move"))
		case classChanged && class != host.Class && !u.spec.Grouped && record.GroupClass == "":
			reclassed = append(reclassed, id)
			continue
		}
		// Ceph ignores the class of a new OSD that takes over the ID of a replaced one.
		if class == "" {
			p.edits = append(p.edits, setClass(u.class(node, options), id))
		}
	}
	if len(reclassed) > 0 {
		p.edits = append(p.edits, changeClass(host.Class, reclassed...)...)
	}
	return p, nil
}

// followGroup changes an OSD's class when the spec's changes through a group: the group's own, or because the disk has
// entered or left one. As with a node's class, one that an administrator has set stays until then.
func (u unit) followGroup(node driver.Node, id, class string, record model.OSDRecord) (edits []client.Write) {
	given := ""
	if u.spec.Grouped {
		given = string(u.spec.Class)
	}
	if _, selected := node.Specs[u.uuid]; !selected || given == record.GroupClass {
		return nil
	}
	if wanted := string(node.ClassOf(u.uuid)); wanted != "" && wanted != class {
		edits = changeClass(wanted, id)
	}
	record.GroupClass = given
	return append(edits, store(u.uuid, record))
}

// unclaimedHost names the bucket that a node's OSDs are in, if no node has it on record. Another operator may have called
// it otherwise, and a second bucket for the node would let two replicas share it.
func (m Maps) unclaimedHost(node driver.Node) string {
	for _, u := range unitsOf(node) {
		if osd := m.OSDs.ByUUID(u.uuid); osd != nil {
			if bucket := m.Crush.Enclosing(osd.ID, "host"); bucket != "" && NodeOf(m.Records, bucket) == "" {
				return bucket
			}
		}
	}
	return ""
}

// placeHost returns a node's new record, the buckets that its labels put above it, and whether it has to move there.
// A host follows its labels only from the place where the driver put it. A label that is removed keeps its last value.
func placeHost(node driver.Node, crush *model.CrushMap, last *Host) (host Host, above []string, moves bool) {
	if last != nil {
		node.Zone, node.Rack = cmp.Or(node.Zone, last.Zone), cmp.Or(node.Rack, last.Rack)
	}
	above, parent := locate(node, crush)
	host = Host{Parent: parent, Zone: node.Zone, Rack: node.Rack, ClaimSet: node.ClaimSet, Class: string(node.DeviceClass)}
	if last == nil {
		host.Bucket = freeName(crush, above, "host", cmp.Or(node.ClaimSet, node.Name), "")
		return host, above, false
	}
	host.Bucket = last.Bucket
	if bucket := crush.Bucket(last.Bucket); bucket != nil {
		relabelled := node.Zone != last.Zone || node.Rack != last.Rack
		moves = relabelled && crush.Parent(bucket.ID) == last.Parent
		if !moves && crush.Parent(bucket.ID) != parent {
			host.Parent, host.Zone, host.Rack = last.Parent, last.Zone, last.Rack
		}
	}
	return host, above, moves
}

// locate returns the buckets above a node's host as "type=name", and the name of the nearest.
func locate(node driver.Node, crush *model.CrushMap) (above []string, parent string) {
	above = []string{"root=" + model.CrushRoot}
	var zone, rack string
	if node.Zone != "" {
		zone = freeName(crush, above, "zone", node.Zone, "")
		above = append(above, "zone="+zone)
	}
	if node.Rack != "" {
		// Racks in different zones often share a name, and are still different racks.
		rack = freeName(crush, above, "rack", node.Rack, zone)
		above = append(above, "rack="+rack)
	}
	return above, cmp.Or(rack, zone, model.CrushRoot)
}

// freeName returns a bucket's plain name unless something else has it, since all buckets share one
// namespace. A bucket that must lie within another is something else if it lies elsewhere.
func freeName(crush *model.CrushMap, above []string, bucketType, name, within string) string {
	taken := slices.ContainsFunc(above, func(pair string) bool { return strings.HasSuffix(pair, "="+name) })
	if b := crush.Bucket(name); b != nil {
		taken = taken || b.Type != bucketType || (within != "" && crush.Parent(b.ID) != within)
	}
	switch {
	case !taken:
		return name
	case within != "":
		return bucketType + "_" + within + "_" + name
	}
	return bucketType + "_" + name
}
