package node

import (
	"slices"
	"strings"

	"keelson.dev/keelson/driver/mounts"
)

// One StorageClass serves nodes with either client. So an option that only tunes the other client is left out, and
// ms_mode, which can ask for encryption, is translated. Any other is passed on, and named if the mount fails.
var (
	kernelTuning = []string{
		"rsize", "wsize", "rasize", "readdir_max_entries", "readdir_max_bytes", "caps_max", "caps_wanted_delay_min", "caps_wanted_delay_max",
		"write_congestion_kb", "mount_timeout", "osdkeepalive", "osd_idle_ttl", "read_from_replica", "crush_location", "rxbounce",
		"dcache", "nodcache", "asyncreaddir", "noasyncreaddir", "rbytes", "norbytes", "copyfrom", "nocopyfrom", "wsync", "nowsync",
		"share", "noshare", "crc", "nocrc", "tcp_nodelay", "notcp_nodelay", "fsc", "nofsc", "acl",
	}
	fuseTuning = []string{"allow_other", "default_permissions", "max_read", "max_write", "max_readahead", "big_writes"}

	// fuseFlags must hold from the first moment. As it starts, ceph-fuse reads its mount's flags and remounts with them, which
	// undoes any that are added in between.
	fuseFlags = []string{"ro", "noexec", "sync", "dirsync"}

	// connectionModes gives ms_client_mode for each ms_mode. The monitors do not speak the protocol of the mode "legacy".
	connectionModes = map[string]string{"crc": "crc", "secure": "secure", "prefer-crc": "crc secure", "prefer-secure": "secure crc"}
)

func without(options, names []string) []string {
	return slices.DeleteFunc(slices.Clone(options), func(option string) bool {
		name, _, _ := strings.Cut(option, "=")
		return slices.Contains(names, name)
	})
}

// fuseArgs turns mount options into arguments of ceph-fuse.
func fuseArgs(options []string) (args []string) {
	flags, options := mounts.SplitOptions(options)
	var rest []string
	for _, name := range fuseFlags {
		if flag, _ := mounts.SplitOptions([]string{name}); flags&flag != 0 {
			rest = append(rest, name)
		}
	}
	for _, option := range without(options, kernelTuning) {
		if mode, isMode := strings.CutPrefix(option, "ms_mode="); isMode && connectionModes[mode] != "" {
			args = append(args, "--ms_client_mode", connectionModes[mode])
		} else {
			rest = append(rest, option)
		}
	}
	if len(rest) > 0 {
		args = append(args, "-o", strings.Join(rest, ","))
	}
	return args
}
