package ceph

import (
	"encoding/json"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/link"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/kit"
)

// osdDaemon registers the OSD of a newly claimed device, and describes its daemon. A device that has
// gone missing gets none, so that its OSD can follow it to another node.
func (s *system) osdDaemon(c *driver.Cluster, st *state, node driver.Node, device v1alpha1.Device) (*driver.Daemon, error) {
	if device.Missing {
		return nil, nil
	}
	osdmap, err := s.osdMap()
	if err != nil {
		return nil, err
	}
	osd := osdmap.osd(device.ID)
	if osd == nil && device.Formatted {
		return nil, kit.Stalled("OSDRemoved", "%s holds an OSD (%s) that has been removed from Ceph. Wipe it to use it again", device.Path, device.ID)
	}
	if osd == nil {
		if osd, err = s.registerOSD(node, device); err != nil {
			return nil, err
		}
	}
	id := strconv.Itoa(osd.ID)
	key, err := s.ensureKey("osd."+id, cephx.Caps{Mon: "allow profile osd", Mgr: "allow profile osd", OSD: "allow *"}, "")
	if err != nil {
		return nil, err
	}
	plan := launch.Plan{Type: typeOSD, ID: id, OSD: &launch.OSD{UUID: device.ID, Directory: device.Disk == "", New: osd.UpFrom == 0}}
	daemon := newDaemon(c, st, plan, cephx.Keyring(key))
	daemon.Files[launch.KeyFile] = []byte(key.Key)
	daemon.Serving = osd.Up != 0
	if plan.OSD.Directory {
		mountHostPath(&daemon.Pod, "directory", launch.FolderIn(device.Path, c.Name), launch.DirectoryDir, false)
	} else {
		// Only privilege opens a block device whose name is not known in advance.
		daemon.Pod.Containers[0].SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(0)), Privileged: new(true)}
		mountHostPath(&daemon.Pod, "dev", "/dev", launch.DevDir, true)
	}
	return &daemon, nil
}

func (s *system) registerOSD(node driver.Node, device v1alpha1.Device) (*osdInfo, error) {
	input, err := json.Marshal(struct {
		Key   string `json:"cephx_secret"`
		Class string `json:"crush_device_class"`
	}{cephx.NewKey(cephx.TypeOf(s.link.Key())), classOf(node, device)})
	if err != nil {
		return nil, err
	}
	defer s.maps.forget()
	made, err := link.Decode[struct {
		ID int `json:"osdid"`
	}](s.link.Mon(link.Command{Prefix: "osd new", UUID: device.ID, Input: input}))
	return &osdInfo{ID: made.ID, UUID: device.ID}, err
}

func classOf(node driver.Node, device v1alpha1.Device) string {
	switch {
	case node.DeviceClass != "":
		return string(node.DeviceClass)
	case device.Rotational:
		return "hdd"
	}
	return "ssd"
}
