package cephx

import "fmt"

// KernelSpeaksV2 reports whether a kernel's client has the second version of Ceph's protocol, the only
// one that Keelson's daemons listen for.
func KernelSpeaksV2(release string) bool { return atLeast(release, 5, 11) }

// KernelKnows reports whether a kernel's client can use a type of key.
func KernelKnows(release string, keyType KeyType) bool {
	return keyType == AES || atLeast(release, 7, 0)
}

func atLeast(release string, major, minor int) bool {
	var haveMajor, haveMinor int
	if _, err := fmt.Sscanf(release, "%d.%d", &haveMajor, &haveMinor); err != nil {
		return false
	}
	return haveMajor > major || (haveMajor == major && haveMinor >= minor)
}
