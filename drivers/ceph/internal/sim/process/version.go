package process

import (
	"fmt"
	"slices"
)

// Releases names those that the simulation knows, from the oldest on.
var Releases = []string{"reef", "squid", "tentacle", "umbrella"}

func numbersOf(version string) []int {
	numbers := make([]int, 3)
	// What cannot be read stays zero.
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &numbers[0], &numbers[1], &numbers[2])
	return numbers
}

// ReleaseOf names the release of a version.
func ReleaseOf(version string) string {
	const oldest = 18
	return Releases[min(max(numbersOf(version)[0]-oldest, 0), len(Releases)-1)]
}

// VersionLine is what a daemon of a version prints for --version.
func VersionLine(version string) string {
	return "ceph version " + version + " (0000000000000000000000000000000000000000) " + ReleaseOf(version) + " (stable)"
}

// KnowsAES256K reports whether a version has the newer type of key.
func KnowsAES256K(version string) bool {
	v := numbersOf(version)
	return slices.Compare(v, []int{20, 2, 4}) >= 0 || (v[0] == 19 && slices.Compare(v, []int{19, 2, 6}) >= 0)
}
