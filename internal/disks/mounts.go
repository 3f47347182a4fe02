package disks

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// mounts maps a device's number, as "major:minor", and its path to its first mount point. Btrfs
// reports a number of its own making, so only the path shows its device.
type mounts map[string]string

var unescapeMount = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func readMounts(mountInfo string) (mounts, error) {
	content, err := os.ReadFile(mountInfo)
	if err != nil {
		return nil, fmt.Errorf("listing mounts: %w", err)
	}
	found := mounts{}
	for line := range strings.Lines(string(content)) {
		before, after, _ := strings.Cut(line, " - ")
		mount, filesystem := strings.Split(before, " "), strings.Split(after, " ")
		if len(mount) < 5 || len(filesystem) < 2 {
			continue
		}
		keys := []string{mount[2]}
		if filesystem[0] == "btrfs" {
			keys = append(keys, filesystem[1])
		}
		for _, key := range keys {
			if found[key] == "" {
				found[key] = unescapeMount.Replace(mount[4])
			}
		}
	}
	return found, nil
}

func (m mounts) of(d device) string {
	number := fmt.Sprintf("%d:%d", unix.Major(d.Number), unix.Minor(d.Number))
	for _, key := range append([]string{number, d.path}, d.links...) {
		if point := m[key]; point != "" {
			return point
		}
	}
	return ""
}
