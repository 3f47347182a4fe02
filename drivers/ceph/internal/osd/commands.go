package osd

import (
	"encoding/json"
	"fmt"

	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/model"
)

// Fill asks the manager how full each OSD is.
var Fill = client.NewRead[model.Fill]("osd df").ViaManager()

// Reweight sets an OSD's weight in the CRUSH map.
func Reweight(osd int, weight model.Weight) client.Write {
	return client.NewWrite("osd crush reweight", client.Arg("name", fmt.Sprint("osd.", osd)), client.Arg("weight", weight))
}

// RemoveFromCrush removes an OSD or an empty bucket from the CRUSH map.
func RemoveFromCrush(name string) client.Write {
	return client.NewWrite("osd crush rm", client.Arg("name", name))
}

// SetFlag sets a flag, such as noout, on an OSD or a bucket.
func SetFlag(flag, name string) client.Write {
	return client.NewWrite("osd set-group", client.Arg("flags", flag), client.Arg("who", []string{name}))
}

// UnsetFlag undoes SetFlag.
func UnsetFlag(flag, name string) client.Write {
	return client.NewWrite("osd unset-group", client.Arg("flags", flag), client.Arg("who", []string{name}))
}

func create(uuid, key, class string, id ...client.Argument) client.Write {
	input, _ := json.Marshal(struct { // Two strings always encode.
		Key   string `json:"cephx_secret"`
		Class string `json:"crush_device_class"`
	}{key, class})
	return client.NewWrite("osd new", append(id, client.Arg("uuid", uuid))...).WithInput(input)
}

func changeClass(class string, ids ...string) []client.Write {
	return []client.Write{client.NewWrite("osd crush rm-device-class", client.Arg("ids", ids)), setClass(class, ids...)}
}

func setClass(class string, ids ...string) client.Write {
	return client.NewWrite("osd crush set-device-class", client.Arg("class", class), client.Arg("ids", ids))
}
