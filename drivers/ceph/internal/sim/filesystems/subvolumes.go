package filesystems

import (
	"maps"
	"slices"
	"strings"
	"syscall"

	"keelson.dev/keelson/drivers/ceph/internal/sim/command"
	"keelson.dev/keelson/drivers/ceph/internal/sim/lists"
)

// inVolume is for a command of the manager's module volumes, which waits for the filesystem to serve.
func (m *Map) inVolume(needs string, run func(*Filesystem, command.Args) (any, error)) command.Handler {
	return command.Reads("vol_name "+needs, func(a command.Args) (any, error) {
		switch fs := m.Named(a.Text("vol_name")); {
		case fs == nil:
			return nil, command.Refuse(syscall.ENOENT, "FS '%s' not found", a.Text("vol_name"))
		case !fs.Serving:
			return nil, command.Refuse(syscall.ETIMEDOUT, "")
		case fs.subvolumes[a.Text("group_name")] == nil && strings.HasPrefix(a.Text("prefix"), "fs subvolume "):
			return nil, command.Refuse(syscall.ENOENT, "subvolume group '%s' does not exist", a.Text("group_name"))
		default:
			return run(fs, a)
		}
	}).OfManager()
}

func (fs *Filesystem) createGroup(a command.Args) (any, error) {
	if group := a.Text("group_name"); fs.subvolumes[group] == nil {
		fs.subvolumes[group] = map[string]int{}
	}
	return nil, nil
}

func (fs *Filesystem) listGroups(command.Args) (any, error) {
	return lists.Map(slices.Sorted(maps.Keys(fs.subvolumes)), func(name string) command.Object { return command.Object{"name": name} }), nil
}

func (fs *Filesystem) createSubvolume(a command.Args) (any, error) {
	fs.subvolumes[a.Text("group_name")][a.Text("sub_name")] = a.Number("size")
	return nil, nil
}

func (fs *Filesystem) removeSubvolume(a command.Args) (any, error) {
	if _, err := fs.describeSubvolume(a); err != nil && !a.Flag("force") {
		return nil, err
	}
	delete(fs.subvolumes[a.Text("group_name")], a.Text("sub_name"))
	return nil, nil
}

func (fs *Filesystem) describeSubvolume(a command.Args) (any, error) {
	group, name := a.Text("group_name"), a.Text("sub_name")
	size, exists := fs.subvolumes[group][name]
	if !exists {
		return nil, command.Refuse(syscall.ENOENT, "subvolume '%s' does not exist", name)
	}
	info := command.Object{"path": "/volumes/" + group + "/" + name + "/" + command.NoUUID, "state": "complete", "bytes_quota": size}
	if size == 0 {
		info["bytes_quota"] = "infinite"
	}
	return info, nil
}

func (fs *Filesystem) listSubvolumes(a command.Args) (any, error) {
	names := slices.Sorted(maps.Keys(fs.subvolumes[a.Text("group_name")]))
	return lists.Map(names, func(name string) command.Object { return command.Object{"name": name} }), nil
}
