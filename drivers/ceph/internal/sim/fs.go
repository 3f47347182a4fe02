package sim

import (
	"slices"
	"syscall"

	"keelson.dev/keelson/drivers/ceph/internal/sim/command"
	"keelson.dev/keelson/drivers/ceph/internal/sim/filesystems"
)

// These commands of the filesystem map also look at pools, and change them.
func (c *Cluster) filesystemCommands() command.Table {
	return command.Table{
		"fs new":           c.editsOSDs("fs_name metadata data", c.newFilesystem),
		"fs add_data_pool": c.files.Edits("pool", c.addDataPool),
	}
}

func (c *Cluster) newFilesystem(a command.Args) error {
	name, metadata, data := a.Text("fs_name"), c.osds.pool(a.Text("metadata")), c.osds.pool(a.Text("data"))
	switch have := c.files.Named(name); {
	case metadata == nil || data == nil:
		return command.Refuse(syscall.ENOENT, "pool '%s' or '%s' does not exist", a.Text("metadata"), a.Text("data"))
	case have != nil && have.Metadata == metadata.id && have.Data[0] == data.id:
		return nil
	case have != nil || c.files.Uses(metadata.id) || c.files.Uses(data.id):
		return command.Refuse(syscall.EINVAL, "the name or one of the pools is in use by a filesystem")
	case metadata.rule.Erasure || (!a.Flag("force") && (data.rule.Erasure || metadata.stored > 0)):
		return command.Refuse(syscall.EINVAL, "a pool is erasure-coded, or already contains some objects")
	}
	metadata.tag("metadata", name)
	data.tag("data", name)
	c.files.Add(name, metadata.id, data.id, !a.Flag("recover"))
	return nil
}

func (p *pool) tag(role, filesystem string) {
	if p.applications["cephfs"] == nil {
		p.applications["cephfs"] = map[string]string{}
	}
	p.applications["cephfs"][role] = filesystem
}

func (c *Cluster) addDataPool(fs *filesystems.Filesystem, a command.Args) error {
	switch p := c.osds.pool(a.Text("pool")); {
	case p == nil:
		return noPool(a.Text("pool"))
	case p.rule.Erasure && !slices.Contains(p.flags, "ec_overwrites"):
		return command.Refuse(syscall.EINVAL, "pool '%s' is an erasure-coded pool, with no overwrite support", p.name)
	case !slices.Contains(fs.Data, p.id):
		p.tag("data", fs.Name)
		fs.Data, c.osds.epoch = append(fs.Data, p.id), c.osds.epoch+1
	}
	return nil
}
