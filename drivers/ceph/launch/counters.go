package launch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// An OSD recognises a repeated write by its sender and its number, and then acknowledges it without writing. The sender
// is a client's global ID, or a metadata server's rank with the epoch of the filesystem map in which it got that rank.
// A store that was rebuilt, or was behind, would hand out used IDs and epochs again, so that new writes would be lost.
// How far the lost stores had counted is unknown, so a recovery continues from numbers that it takes from the clock.

// idsToSkip grows by 100,000 a second, which is faster than a cluster uses IDs.
func idsToSkip(now time.Time) int64 { return now.UnixMicro() / 10 }

// unusedEpoch grows by one a second. Ceph keeps a server's epoch in 31 bits.
func unusedEpoch(now time.Time) int64 { return 1<<29 + now.Unix()%(1<<30) }

// loopbackAddress returns one that is free, and that none of the cluster's clients knows.
func loopbackAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// skipClientIDs runs the monitor of a store until it has reserved a vast range of IDs, which it must do before it lets
// anyone log in. At its next start it takes all of those to be used. vector is its address in the store's map.
func (l *launcher) skipClientIDs(dir, vector string) error {
	keyring, err := os.ReadFile(adminKeyring)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, KeyringFile), keyring, 0o600); err != nil {
		return err
	}
	monitor := exec.Command("ceph-mon", slices.Concat(l.Args, []string{
		"--foreground", "--id", l.ID, "--mon-data", dir, "--admin-socket=", "--log-to-file=false", "--mon-cluster-log-to-file=false",
		fmt.Sprint("--mon-globalid-prealloc=", idsToSkip(time.Now())),
	})...)
	monitor.Stderr = os.Stderr
	if err := monitor.Start(); err != nil {
		return err
	}
	// This answer also shows that a rebuilt store has been given its first filesystem map.
	_, err = run("ceph", "-m", vector, "--name", "mon.", "--keyring", adminKeyring, "--connect-timeout", "300", "fs", "ls")
	err = errors.Join(err, monitor.Process.Kill())
	// Its error only says that it was killed.
	_ = monitor.Wait()
	return err
}

// skipEpochs stores the latest filesystem map again under a later epoch. Ceph has no command for that.
func skipEpochs(dir string) error {
	out, err := run("ceph-monstore-tool", dir, "show-versions", "--", "--map-type", "mdsmap")
	found := lastEpoch.FindStringSubmatch(out)
	if found == nil {
		return errors.Join(err, errors.New("the store has no filesystem map"))
	}
	last, err := strconv.ParseInt(found[1], 10, 64)
	if err != nil {
		return err
	}
	edit := func(verb string, args ...string) error {
		_, err := run("ceph-kvstore-tool", append([]string{"rocksdb", filepath.Join(dir, "store.db"), verb, "mdsmap"}, args...)...)
		return err
	}
	file, next := filepath.Join(runDir, "fsmap"), max(last+1, unusedEpoch(time.Now()))
	if err := edit("get", found[1], "out", file); err != nil {
		return err
	}
	if err := renumberMap(file, uint32(last), uint32(next)); err != nil {
		return err
	}
	epoch := strconv.FormatInt(next, 10)
	return errors.Join(edit("set", epoch, "in", file), edit("set", "first_committed", "ver", epoch), edit("set", "last_committed", "ver", epoch))
}

// renumberMap changes the epoch in a file that holds an encoded FSMap.
func renumberMap(file string, from, to uint32) error {
	// The epoch follows two bytes of versions and four of length.
	const at = 6
	encoded, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if len(encoded) < at+4 || binary.LittleEndian.Uint32(encoded[at:]) != from {
		return errors.New("the filesystem map is encoded in a way that Keelson does not know")
	}
	binary.LittleEndian.PutUint32(encoded[at:], to)
	return os.WriteFile(file, encoded, 0o600)
}
