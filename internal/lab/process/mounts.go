package process

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Mount is a line of a process's mount table.
type Mount struct {
	Device uint64
	// Root is the folder of the filesystem that shows at Path.
	Root, Path string
	Type       string
	// Options are the filesystem's, not the mount's.
	Options []string
}

// IsFUSE reports whether a process serves the filesystem.
func (m Mount) IsFUSE() bool {
	kind, _, _ := strings.Cut(m.Type, ".")
	return kind == "fuse" || kind == "fuseblk"
}

// Mounts reads a process's mount table, which touches none of the filesystems.
func Mounts(pid int) ([]Mount, error) {
	table, err := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", pid))
	return ParseMounts(string(table)), err
}

// MountsOf reads each mount namespace of some processes once, passing over those that have ended.
func MountsOf(pids []int) []Mount {
	var all []Mount
	seen := map[string]bool{}
	for _, pid := range pids {
		namespace, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", pid))
		if err != nil || seen[namespace] {
			continue
		}
		if mounts, err := Mounts(pid); err == nil {
			seen[namespace] = true
			all = append(all, mounts...)
		}
	}
	return all
}

// All returns the PID of every process in sight.
func All() []int {
	var pids []int
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// ParseMounts parses the format of /proc/PID/mountinfo.
func ParseMounts(table string) []Mount {
	var mounts []Mount
	for line := range strings.SplitSeq(table, "\n") {
		fields := strings.Split(line, " ")
		dash := slices.Index(fields, "-")
		if dash < 6 || len(fields) < dash+4 {
			continue
		}
		var major, minor uint32
		if _, err := fmt.Sscanf(fields[2], "%d:%d", &major, &minor); err != nil {
			continue
		}
		mounts = append(mounts, Mount{
			Device:  unix.Mkdev(major, minor),
			Root:    unescape.Replace(fields[3]),
			Path:    unescape.Replace(fields[4]),
			Type:    fields[dash+1],
			Options: strings.Split(fields[dash+3], ","),
		})
	}
	return mounts
}
