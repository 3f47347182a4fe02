package topology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/kit"
)

// group is a set of disks with the same settings: one of an entry's groups, or the entry's own disks.
type group struct {
	// field is where the spec has it, such as spec.storage[0].groups[1].
	field     string
	own       bool
	class     v1alpha1.DeviceClass
	encrypted bool
	// database is nil if the disks keep their metadata themselves.
	data, database *diskSelector
	sliceBytes     int64
}

// compileGroups returns an entry's groups, and then its own disks as the last.
func compileGroups(entry *v1alpha1.Storage, field string) ([]group, error) {
	var groups []group
	for i := range entry.Groups {
		spec, name := &entry.Groups[i], fmt.Sprintf("groups[%d]", i)
		g := group{field: field + "." + name, class: spec.DeviceClass, encrypted: ptr.Deref(spec.Encrypted, entry.Encrypted)}
		if err := g.compile(narrowingAll(spec.Disks), spec.Database); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		groups = append(groups, g)
	}
	own := group{field: field, own: true, class: entry.DeviceClass, encrypted: entry.Encrypted}
	err := own.compile(entry.Disks, entry.Database)
	return append(groups, own), err
}

func (g *group) compile(disks *v1alpha1.DiskSelector, database *v1alpha1.Database) (err error) {
	if g.data, err = compileSelector(disks); err != nil || database == nil {
		return err
	}
	if g.database, err = compileSelector(narrowingAll(database.Disks)); err != nil {
		return fmt.Errorf("database.%w", err)
	}
	if err := v1alpha1.CheckSize("database.size", &database.Size); err != nil {
		return err
	}
	if g.sliceBytes = database.Size.Value() / blockdev.SliceAlignment * blockdev.SliceAlignment; g.sliceBytes < v1alpha1.SmallestSlice {
		return errors.New("database.size must be at least 1Gi")
	}
	return nil
}

// narrowingAll lets a selector that has only filters apply them to all local disks.
func narrowingAll(s v1alpha1.DiskSelector) *v1alpha1.DiskSelector {
	filters := s.MinSize != nil || s.MaxSize != nil || s.Rotational != nil || s.ModelRegex != ""
	s.All = s.All || (filters && len(s.Paths) == 0 && s.PathRegex == "")
	return &s
}

// use is what an entry wants a disk for. The group is nil if the entry does not select the disk.
type use struct {
	*group
	forDatabases bool
}

func (u use) forData() bool { return u.group != nil && !u.forDatabases }

func (u use) selector() *diskSelector {
	if u.forDatabases {
		return u.database
	}
	return u.data
}

// uses lists the entry's selectors in the order in which they get a disk.
func (e *Entry) uses() (all []use) {
	if e == nil {
		return nil
	}
	for i := range e.groups {
		g := &e.groups[i]
		if g.database != nil {
			all = append(all, use{g, true})
		}
		all = append(all, use{g, false})
	}
	return all
}

// useOf gives a disk to the first selector that lists it by path, or else to the first that matches it. It does so
// whatever the disk's state. No selector gets a slice, which follows the disk that it is a part of.
func (e *Entry) useOf(disk *v1alpha1.DiskStatus) use {
	matching := slices.DeleteFunc(e.uses(), func(u use) bool { return disk.SliceOf != "" || disk.VolumeOf != nil || !u.selector().matches(disk) })
	if len(matching) == 0 {
		return use{}
	}
	return matching[max(slices.IndexFunc(matching, func(u use) bool { return u.selector().lists(disk) }), 0)]
}

// Abilities returns what a driver can do with disks.
func Abilities(d Driver) driver.DiskAbilities {
	if user, ok := d.(driver.DiskUser); ok {
		return user.DiskAbilities()
	}
	return driver.DiskAbilities{}
}

// checkAbilities refuses the fields that a driver would ignore.
func checkAbilities(spec *v1alpha1.StorageClusterSpec, d Driver) error {
	can, lacking := Abilities(d), ""
	for _, entry := range spec.Storage {
		if entry.Claims != nil && !can.Claims {
			lacking = "claims"
		}
		if len(entry.Groups) > 0 && !can.Groups {
			lacking = "groups"
		}
		if !can.Databases && (entry.Database != nil || slices.ContainsFunc(entry.Groups, func(g v1alpha1.DiskGroup) bool { return g.Database != nil })) {
			lacking = cmp.Or(lacking, "database")
		}
	}
	if spec.Encryption != nil && !can.Encryption {
		lacking = "encryption and encrypted"
	}
	if lacking == "" {
		return nil
	}
	return kit.Stalled("NotOffered", "The driver %s cannot do all that the spec asks of its disks. Take out %s", d.Name(), lacking)
}

// specsOf says what the node's entry asks of each of the devices whose disks it selects.
func (n Node) specsOf(devices []v1alpha1.Device) map[string]driver.DeviceSpec {
	specs := map[string]driver.DeviceSpec{}
	for _, device := range devices {
		if u := n.useOfNamed(device.Disk); u.forData() {
			specs[device.ID] = driver.DeviceSpec{Grouped: !u.own, Class: u.class, Database: u.database != nil}
		}
	}
	return specs
}

func (n Node) useOfNamed(disk string) use {
	if found := n.diskNamed(disk); found != nil {
		return n.useOf(&found.Status)
	}
	return use{}
}

// Settings are those that a disk gets when the cluster takes it.
type Settings struct {
	// Class is empty if the hardware decides it.
	Class     v1alpha1.DeviceClass
	Encrypted bool
	// ForDatabases is true of a disk or a slice that holds other disks' metadata, and no data.
	ForDatabases bool
}

// SettingsOf returns what the spec says about one of the node's disks.
func (n Node) SettingsOf(disk *v1alpha1.DiskStatus) Settings {
	u := n.useOf(disk)
	switch {
	case disk.SliceOf != "", disk.State == v1alpha1.DiskInUse && roleOf(disk) != "":
		return Settings{ForDatabases: true}
	case u.forData():
		return Settings{Class: u.class, Encrypted: u.encrypted}
	}
	return Settings{Class: n.DeviceClass(), ForDatabases: u.forDatabases && disk.State != v1alpha1.DiskInUse}
}

// Unencrypted returns those of a node's devices that are not encrypted, although the spec says that they are to be.
func (n Node) Unencrypted(devices []v1alpha1.Device) []v1alpha1.Device {
	return slices.DeleteFunc(slices.Clone(devices), func(d v1alpha1.Device) bool {
		u := n.useOfNamed(d.Disk)
		return d.Encrypted || !u.forData() || !u.encrypted
	})
}
