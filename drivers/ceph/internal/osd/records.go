package osd

import (
	"fmt"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/model"
)

// The prefixes of the records that package retire shares. A node's name or an OSD's ID follows each.
const (
	HostRecords    = "host/"
	VacancyRecords = "vacancy/"
	LeavingRecords = "leaving/"
)

// Host says where the driver last put a node's host bucket, and on what grounds.
type Host struct {
	Bucket string `json:"bucket"`
	Parent string `json:"parent"`
	Zone   string `json:"zone,omitempty"`
	Rack   string `json:"rack,omitempty"`
	// ClaimSet is set if the bucket stands for a claim set. It then goes with that to another node, so that no data moves.
	ClaimSet string `json:"claimSet,omitempty"`
	// Class is the device class that the spec last gave the node.
	Class string `json:"class,omitempty"`
}

// HostOf returns nil for a node that has no host bucket from the driver.
func HostOf(all model.Records, node string) (*Host, error) {
	return model.RecordOf[Host](all, HostRecords+node)
}

// hostFor is HostOf, but goes by the node's claim set if it has one. from names the node that has the record so far.
func hostFor(all model.Records, node driver.Node) (_ *Host, from string, _ error) {
	own, err := HostOf(all, node.Name)
	if err != nil || (own != nil && own.ClaimSet == node.ClaimSet) {
		return own, node.Name, err
	}
	for _, other := range all.Under(HostRecords) {
		if host, _ := HostOf(all, other); node.ClaimSet != "" && host != nil && host.ClaimSet == node.ClaimSet {
			return host, other, nil
		}
	}
	return nil, node.Name, nil
}

// handOver gives what is recorded about a claim set's last node to its new one.
func handOver(all model.Records, from, to string) (writes []client.Write) {
	for _, id := range all.Under(VacancyRecords) {
		if vacancy, _ := model.RecordOf[Vacancy](all, VacancyRecords+id); vacancy != nil && vacancy.Node == from {
			vacancy.Node = to
			writes = append(writes, client.SetRecord(VacancyRecords+id, vacancy))
		}
	}
	// After a crash here, the bucket is found by the OSDs in it.
	return append(writes, client.RemoveRecord(HostRecords+from))
}

// NodeOf names the node for which the driver has made a bucket, if any.
func NodeOf(all model.Records, bucket string) string {
	for _, node := range all.Under(HostRecords) {
		if host, _ := HostOf(all, node); host != nil && host.Bucket == bucket {
			return node
		}
	}
	return ""
}

// Vacancy keeps the ID of a replaced OSD for the next new device on its node.
type Vacancy struct {
	Node string `json:"node"`
	// UUID is the old device's.
	UUID string `json:"uuid"`
	// UpFrom stays the OSD's until the new device has been up.
	UpFrom int `json:"upFrom"`
}

// VacancyKey is the key of an OSD's Vacancy.
func VacancyKey(osd int) string { return fmt.Sprint(VacancyRecords, osd) }

// LeavingKey is the key of the record that is there while an OSD's data moves off.
func LeavingKey(osd int) string { return fmt.Sprint(LeavingRecords, osd) }

// neverUp reports whether an OSD has yet to be up with its present device.
func neverUp(all model.Records, osd *model.OSD) bool {
	vacancy, _ := model.RecordOf[Vacancy](all, VacancyKey(osd.ID))
	return osd.UpFrom == 0 || (vacancy != nil && vacancy.UpFrom == osd.UpFrom && vacancy.UUID != osd.UUID)
}

// store removes a record that says nothing.
func store(uuid string, record model.OSDRecord) client.Write {
	if record == (model.OSDRecord{}) {
		return client.RemoveRecord(model.OSDRecords + uuid)
	}
	return client.SetRecord(model.OSDRecords+uuid, record)
}
