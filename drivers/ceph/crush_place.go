package ceph

import (
	"slices"
	"strconv"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/link"
)

// hostRecord says where the driver last put a node's host bucket, and on what grounds.
type hostRecord struct {
	Bucket string `json:"bucket"`
	Parent string `json:"parent"`
	Zone   string `json:"zone,omitempty"`
	Rack   string `json:"rack,omitempty"`
	// Class is the device class that the spec last gave the node.
	Class string `json:"class,omitempty"`
}

// isHost reports whether the driver has made a bucket for a node.
func (all records) isHost(bucket string) bool {
	return slices.ContainsFunc(all.under("host/"), func(node string) bool {
		host, _ := recordOf[hostRecord](all, "host/"+node)
		return host != nil && host.Bucket == bucket
	})
}

// placeOSDs puts a node's new OSDs in the CRUSH map.
func (s *system) placeOSDs(node driver.Node, osdmap *osdMap) error {
	if len(node.Devices) == 0 {
		return nil
	}
	plan := func() (edits []link.Command, record link.Command, err error) {
		crush, err := s.crushMap()
		if err != nil {
			return nil, record, err
		}
		all, err := s.records()
		if err != nil {
			return nil, record, err
		}
		last, err := recordOf[hostRecord](all, "host/"+node.Name)
		edits, now := placement(node, osdmap, crush, all, last)
		if last == nil || *last != now {
			record = setRecord("host/"+node.Name, now)
		}
		return edits, record, err
	}
	edits, record, err := plan()
	if err == nil && len(edits) > 0 && (node.Zone != "" || node.Rack != "") {
		// Two nodes could otherwise give one name to different buckets.
		s.crushEdits.Lock()
		defer s.crushEdits.Unlock()
		edits, record, err = plan()
	}
	if err == nil && !slices.ContainsFunc(edits, func(c link.Command) bool { return c.Prefix != "osd crush add" }) {
		err = s.doAll(edits...)
	} else if err == nil {
		err = s.do(edits...)
	}
	if err != nil || record.Prefix == "" {
		return err
	}
	return s.do(record)
}

// placement returns the edits that a node needs, and its new record. Whatever an administrator has moved
// stays moved: an OSD is placed only before it has first been up, and a host follows its labels only from
// the place where the driver put it. Removing a label moves nothing.
func placement(node driver.Node, osdmap *osdMap, crush *crushMap, all records, last *hostRecord) ([]link.Command, hostRecord) {
	above, parent := locate(node, crush)
	now := hostRecord{Bucket: freeName(crush, above, "host", node.Name, ""), Parent: parent, Zone: node.Zone, Rack: node.Rack, Class: string(node.DeviceClass)}
	var edits []link.Command
	if last != nil {
		now.Bucket = last.Bucket
		host := crush.bucket(last.Bucket)
		relabelled := (node.Zone != last.Zone || node.Rack != last.Rack) && (node.Zone != "" || last.Zone == "") && (node.Rack != "" || last.Rack == "")
		if host != nil && relabelled && crush.parent(host.ID) == last.Parent {
			edits = append(edits, link.Command{Prefix: "osd crush move", Name: last.Bucket, Args: above})
		} else if host != nil && crush.parent(host.ID) != parent {
			now.Parent, now.Zone, now.Rack = last.Parent, last.Zone, last.Rack
		}
	}
	location := []string{"host=" + now.Bucket}
	if crush.bucket(now.Bucket) == nil {
		location = append(location, above...)
	}
	var reclassed []string
	for _, device := range node.Devices {
		osd := osdmap.osd(device.ID)
		switch {
		case osd == nil || device.Missing:
		case crush.parent(osd.ID) == "" && (all.neverUp(osd) || last == nil || !device.Formatted):
			const tebibyte = 1 << 40
			edits = append(edits, link.Command{Prefix: "osd crush add", ID: &osd.ID, Weight: new(link.Float(device.Size.Value()) / tebibyte), Args: location})
		case crush.parent(osd.ID) != now.Bucket && all.isHost(crush.parent(osd.ID)):
			// Its disk has come from another node.
			edits = append(edits, link.Command{Prefix: "osd crush create-or-move", ID: &osd.ID, Weight: new(crush.weight(osd.ID)), Args: location})
		case last != nil && now.Class != "" && now.Class != last.Class && crush.class(osd.ID) != now.Class:
			reclassed = append(reclassed, strconv.Itoa(osd.ID))
		}
	}
	if len(reclassed) > 0 {
		edits = append(edits,
			link.Command{Prefix: "osd crush rm-device-class", IDs: reclassed},
			link.Command{Prefix: "osd crush set-device-class", Class: now.Class, IDs: reclassed})
	}
	return edits, now
}

// locate returns the buckets above a node's host as "type=name", and the name of the nearest.
func locate(node driver.Node, crush *crushMap) (above []string, parent string) {
	above, parent = []string{"root=" + crushRoot}, crushRoot
	if node.Zone != "" {
		parent = freeName(crush, above, "zone", node.Zone, "")
		above = append(above, "zone="+parent)
	}
	if node.Rack != "" {
		// Racks in different zones often share a name, and are still different racks.
		within := ""
		if node.Zone != "" {
			within = parent
		}
		parent = freeName(crush, above, "rack", node.Rack, within)
		above = append(above, "rack="+parent)
	}
	return above, parent
}

// freeName returns a bucket's plain name unless something else has it, since all buckets share one
// namespace. A bucket that must lie within another is something else if it lies elsewhere.
func freeName(crush *crushMap, above []string, bucketType, name, within string) string {
	taken := slices.ContainsFunc(above, func(pair string) bool { return pair == "root="+name || pair == "zone="+name || pair == "rack="+name })
	if b := crush.bucket(name); b != nil {
		taken = taken || b.Type != bucketType || (within != "" && crush.parent(b.ID) != within)
	}
	switch {
	case !taken:
		return name
	case within != "":
		return bucketType + "_" + within + "_" + name
	}
	return bucketType + "_" + name
}
