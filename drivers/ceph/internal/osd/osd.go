// Package osd makes OSDs of a node's devices, and gives each its place and its weight in the CRUSH map.
//
// An OSD comes to life in three calls. Register gives a newly claimed device an ID and a key. Daemons describes the
// pod, whose helper formats the device. Join puts the OSD in the CRUSH map with no weight, and gives it weight once
// it is up. Each call reads Ceph's maps, decides in a pure function, and then sends what is missing, so it can be
// interrupted anywhere. Whatever an administrator has moved or reweighted stays as they left it.
//
// Package retire takes OSDs out again, and package stop says when they may be down.
package osd

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/estimate"
	"keelson.dev/keelson/driver/turns"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/daemon"
	"keelson.dev/keelson/drivers/ceph/internal/work"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// OSDs orders the changes that one cluster's nodes make side by side. The zero value is ready for use.
type OSDs struct {
	// naming lets one node at a time name CRUSH buckets.
	naming turns.ByName
	// vacancies has a turn for each node, which gives the ID of a replaced OSD to one unit only.
	vacancies turns.ByName
}

// unit is the devices that make up one OSD: a data device, and perhaps a database. All of them bear its UUID.
type unit struct {
	uuid string
	// data gives the OSD its size and its class, and says whether it is formatted.
	data v1alpha1.Device
	spec driver.DeviceSpec
}

func unitsOf(node driver.Node) (units []unit) {
	for _, device := range node.Devices {
		units = append(units, unit{uuid: device.ID, data: device, spec: node.Specs[device.ID]})
	}
	return units
}

// missing reports whether the node lacks any of the devices, without which the OSD cannot run.
func (u unit) missing() bool { return u.data.Incomplete() }

// awaitsDatabase keeps a new OSD from starting before it has its slice, which would cost it a restart.
func (u unit) awaitsDatabase() bool {
	return u.spec.Database && !u.data.HasDatabase() && !u.data.Formatted
}

// isClaimed reports whether a unit that Ceph does not know should become an OSD. Retire reports any other as removed.
func (u unit) isClaimed(spec *v1alpha1.StorageClusterSpec, node string) bool {
	return !u.data.Formatted && !u.missing() && spec.RetireActionFor(node, u.uuid) == ""
}

// class returns the class that the unit gets when it becomes an OSD.
func (u unit) class(node driver.Node, options v1alpha1.CephOptions) string {
	return string(estimate.ClassOf(cmp.Or(node.ClassOf(u.uuid), options.ClassAt(u.data.Path)), u.data.Rotational))
}

// awaitsRecord reports whether a new OSD lacks the record of the weight that it is owed. It must not start before it
// has one: once it has been up, only that record tells it from an OSD that an administrator has taken out of CRUSH.
func (u unit) awaitsRecord(all model.Records, osd *model.OSD) bool {
	record, err := all.OfOSD(u.uuid)
	return err == nil && record.Owed == 0 && neverUp(all, osd) && firstWeight(u.data) > 0
}

// Register gives each of a node's newly claimed units an OSD's ID and key, and records the weight that it is owed.
func (o *OSDs) Register(ctx context.Context, c cluster.Handle, node driver.Node) error {
	return work.Each(unitsOf(node), func(u unit) error {
		osdmap, osdErr := c.Ceph.OSDMap(ctx)
		all, recordErr := c.Ceph.Records(ctx)
		switch osd := osdmap.ByUUID(u.uuid); {
		case osdErr != nil || recordErr != nil:
			return cmp.Or(osdErr, recordErr)
		case osd == nil && u.isClaimed(&c.Spec, node.Name):
			if err := o.register(ctx, c.Ceph, node, u, u.class(node, c.Spec.Ceph)); err != nil {
				return err
			}
		case osd == nil || !u.awaitsRecord(all, osd):
			return nil
		}
		return c.Ceph.Do(ctx, store(u.uuid, model.OSDRecord{Owed: firstWeight(u.data)}))
	})
}

// register gives the unit the ID of an OSD that is being replaced on its node, if there is one.
func (o *OSDs) register(ctx context.Context, ceph *client.Client, node driver.Node, u unit, class string) error {
	monmap, monErr := ceph.MonMap(ctx)
	vacant, err := vacancyOn(ctx, ceph.Reader, node.Name)
	if err == nil && vacant != nil {
		done, turnErr := o.vacancies.Take(ctx, node.Name)
		if turnErr != nil {
			return turnErr
		}
		defer done()
		vacant, err = vacancyOn(ctx, ceph.Reader, node.Name)
	}
	if err := cmp.Or(monErr, err); err != nil {
		return err
	}
	key := cephx.NewKey(monmap.NewKeyType())
	if vacant == nil {
		return ceph.Do(ctx, create(u.uuid, key, class))
	}
	// Its place in the CRUSH map is made anew, with the new device's size and class.
	return ceph.Do(ctx, RemoveFromCrush(vacant.Name()), UnsetFlag("noup", vacant.Name()),
		create(u.uuid, key, class, client.Arg("id", vacant.ID)))
}

// vacancyOn returns a destroyed OSD whose ID is kept for the node, or nil.
func vacancyOn(ctx context.Context, r *client.Reader, node string) (*model.OSD, error) {
	osdmap, osdErr := r.OSDMap(ctx)
	all, recordErr := r.Records(ctx)
	if err := cmp.Or(osdErr, recordErr); err != nil {
		return nil, err
	}
	for _, osd := range osdmap.OSDs {
		if !osd.Destroyed() {
			continue
		}
		if vacancy, err := model.RecordOf[Vacancy](all, VacancyKey(osd.ID)); err != nil {
			return nil, err
		} else if vacancy != nil && vacancy.Node == node {
			return &osd, nil
		}
	}
	return nil, nil
}

// Daemons describes a node's OSDs. The daemon of one whose device has gone missing waits for it.
func Daemons(ctx context.Context, c cluster.View, node driver.Node) ([]driver.Daemon, error) {
	if len(node.Devices) == 0 {
		return nil, nil
	}
	osdmap, osdErr := c.Ceph.OSDMap(ctx)
	all, recordErr := c.Ceph.Records(ctx)
	if err := cmp.Or(osdErr, recordErr); err != nil {
		return nil, err
	}
	var daemons []driver.Daemon
	var errs []error
	for _, u := range unitsOf(node) {
		osd := osdmap.ByUUID(u.uuid)
		if (osd == nil && u.isClaimed(&c.Spec, node.Name)) || (osd != nil && u.awaitsRecord(all, osd)) {
			errs = append(errs, kit.Waiting("DaemonsStarting", "Registering the OSD of %s", u.data.Path))
		} else if osd != nil && u.awaitsDatabase() {
			errs = append(errs, kit.Waiting("DaemonsStarting", "%s is waiting for a slice for its database", osd.Name()))
		} else if osd != nil {
			key, keyErr := keyOf(ctx, c, osd)
			record, recordErr := all.OfOSD(u.uuid)
			if errs = append(errs, keyErr, recordErr); key != nil && recordErr == nil {
				described := u.describe(c, osd, *key, neverUp(all, osd), record.RestartBytes)
				// A daemon that is left out keeps the files that it has.
				if err := daemon.GiveDiskKeys(c, described.Files, u.data); err != nil {
					errs = append(errs, err)
				} else {
					daemons = append(daemons, described)
				}
			}
		}
	}
	return daemons, errors.Join(errs...)
}

// keyOf returns nil for an OSD that has been removed, with its key, since the map was read. It never makes a key that
// is missing: that could race with the removal, and leave a key in the way of the OSD's successor.
func keyOf(ctx context.Context, c cluster.View, osd *model.OSD) (*cephx.Entry, error) {
	key, err := c.Keys.Get(ctx, osd.Name())
	if err == nil {
		return new(key.Next()), nil
	}
	if client.IsMissing(err) {
		if now, mapErr := client.NewRead[*model.OSDMap]("osd dump").Get(ctx, c.Ceph); mapErr != nil || now.ByUUID(osd.UUID) == nil {
			return nil, mapErr
		}
	}
	return nil, err
}

// describe restarts the daemon when its key, its disks' key or its unit changes, or when restartBytes does. The
// helper does the rest at the start: it rekeys the disks, adds a database and takes new space.
func (u unit) describe(c cluster.View, osd *model.OSD, key cephx.Entry, isNew bool, restartBytes int64) driver.Daemon {
	data := u.data
	settings := launch.Settings{
		Type: model.TypeOSD, ID: strconv.Itoa(osd.ID), RenewedKey: c.Keys.Renewed(key), Args: smallDeviceArgs(data),
		OSD: &launch.OSD{UUID: u.uuid, Directory: data.Disk == "", Link: data.Link, New: isNew},
	}
	restartFor := []string{key.Key, u.uuid}
	if restartBytes > 0 {
		restartFor = append(restartFor, strconv.FormatInt(restartBytes, 10))
	}
	if data.Claim != "" {
		settings.Format, settings.OSD.Volume = launch.FormatOfUnits, launch.VolumePath(data.Claim)
	}
	if data.HasDatabase() {
		settings.Format, settings.OSD.Database = launch.FormatOfUnits, &launch.Database{Link: data.Database.Link}
		restartFor = append(restartFor, "database")
	}
	if data.Encrypted && len(c.DiskKeys) > 0 {
		settings.Format = launch.FormatOfUnits
		restartFor = append(restartFor, c.DiskKeys[0].ID())
	}
	described := daemon.Describe(c, settings, cephx.Keyring(key), restartFor...)
	described.Files[launch.KeyFile] = []byte(key.Key)
	described.Standing = daemon.Standing(osd.Up != 0)
	switch {
	case settings.OSD.Directory:
		driver.MountFolder(&described.Pod, "directory", launch.FolderIn(data.Path, c.Name), launch.DirectoryDir, false)
	case data.Claim != "":
		daemon.MountVolume(&described.Pod, data)
	default:
		driver.MountDisks(&described.Pod)
	}
	return described
}

// smallDeviceArgs keep an OSD from filling a device before it notices.
func smallDeviceArgs(device v1alpha1.Device) (args []string) {
	if device.Size.Value() < 1<<40 {
		// It looks at its space with each heartbeat, by default up to six seconds apart.
		args = append(args, "--default-osd-heartbeat-interval=1")
	}
	if model.FullPercent(device.Size.Value()) < model.CephsFullPercent {
		// The benchmark by which it sets its scheduler writes 400 MiB at a start, however full it is.
		args = append(args, "--default-osd-mclock-skip-benchmark=true")
	}
	return args
}

// Absent names the node's OSDs that should be up and are not.
func Absent(osdmap *model.OSDMap, node driver.Node) (absent []string) {
	for _, u := range unitsOf(node) {
		switch osd := osdmap.ByUUID(u.uuid); {
		case u.missing(), osd == nil && u.data.Formatted:
		case osd == nil:
			absent = append(absent, "the OSD of "+u.data.Path)
		case osd.Up == 0:
			absent = append(absent, osd.Name()+" on "+u.data.Path)
		}
	}
	return absent
}

// Gone reports whether an OSD has left the cluster.
func Gone(ctx context.Context, r *client.Reader, w driver.Workload) (bool, error) {
	osdmap, err := r.OSDMap(ctx)
	osd := osdmap.ByID(model.OSDNumber(w))
	return err == nil && (osd == nil || osd.Destroyed()), err
}

// Maps is one reading of what the decisions about OSDs depend on.
type Maps struct {
	OSDs    *model.OSDMap
	Crush   *model.CrushMap
	Records model.Records
}

// ReadMaps reads the records last, because a record is written before the change that it explains.
func ReadMaps(ctx context.Context, r *client.Reader) (Maps, error) {
	osdmap, osdErr := r.OSDMap(ctx)
	crush, crushErr := r.CrushMap(ctx)
	all, recordErr := r.Records(ctx)
	return Maps{osdmap, crush, all}, cmp.Or(osdErr, crushErr, recordErr)
}
