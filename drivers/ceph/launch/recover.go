package launch

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/driver/steward"
)

// recoverStore copies the store that a recovery names, and makes this monitor the only one in it.
func (l *launcher) recoverStore(dir, monmap string) error {
	if err := copyStore(filepath.Join(steward.StateDir, l.Monitor.From), dir); err != nil {
		return fmt.Errorf("copying %s: %w", l.Monitor.From, err)
	}
	private, err := loopbackAddress()
	if err != nil {
		return err
	}
	if strings.HasPrefix(l.Monitor.From, RebuiltPrefix) {
		err = l.rebuild(dir, monmap, private)
	} else {
		err = l.rewriteMap(dir, monmap, private)
	}
	if err != nil {
		return err
	}
	if err := l.skipClientIDs(dir, l.Network.vector(private)); err != nil {
		return fmt.Errorf("skipping the IDs that clients have had: %w", err)
	}
	if err := skipEpochs(dir); err != nil {
		return fmt.Errorf("skipping the epochs that metadata servers have had: %w", err)
	}
	if err := l.rewriteMap(dir, monmap, l.Monitor.Address); err != nil {
		return err
	}
	return errors.Join(os.Chown(dir, 0, 0), l.own(dir))
}

// copyStore holds RocksDB's own lock, so it waits until the store's monitor has stopped.
func copyStore(from, to string) (err error) {
	lock, err := os.OpenFile(filepath.Join(from, "store.db", "LOCK"), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := unix.FcntlFlock(lock.Fd(), unix.F_OFD_SETLKW, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return err
	}
	return os.CopyFS(to, os.DirFS(from))
}

var listedMonitor = regexp.MustCompile(`(?m)^\d+: \S+ mon\.([^\s;]+)`)

func (l *launcher) rewriteMap(dir, monmap, address string) error {
	store := []string{"--id", l.ID, "--mon-data", dir}
	if _, err := run("ceph-mon", append(store, "--extract-monmap", monmap)...); err != nil {
		return err
	}
	listing, err := run("monmaptool", "--print", monmap)
	if err != nil {
		return err
	}
	for _, old := range listedMonitor.FindAllStringSubmatch(listing, -1) {
		if _, err := run("monmaptool", "--rm", old[1], monmap); err != nil {
			return err
		}
	}
	if _, err := run("monmaptool", "--addv", l.ID, l.Network.vector(address), monmap); err != nil {
		return err
	}
	_, err = run("ceph-mon", append(store, "--inject-monmap", monmap)...)
	return err
}

func (l *launcher) rebuild(dir, monmap, address string) error {
	if err := l.newMap(monmap, Founder{Name: l.ID, Address: address}); err != nil {
		return err
	}
	// The tool prints the keys that it imports, so only its complaints are logged.
	cmd := exec.Command("ceph-monstore-tool", dir, "rebuild", "--", "--keyring", adminKeyring, "--monmap", monmap)
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("ceph-monstore-tool rebuild failed: %w", err)
	}
	return nil
}

var lastEpoch = regexp.MustCompile(`last\s+committed:\s+(\d+)`)

// CollectMaps builds a store from the maps on this node's OSDs, and leaves the newest epoch as its last message.
func CollectMaps() error {
	settings, err := readSettings()
	if err != nil {
		return err
	}
	dir := filepath.Join(steward.StateDir, settings.Collect.Store)
	unfinished := dir + ".new"
	if err := errors.Join(os.Chdir("/"), os.RemoveAll(dir), os.RemoveAll(unfinished), os.Mkdir(unfinished, 0o755)); err != nil {
		return err
	}
	var failures []error
	for _, source := range settings.Collect.Sources {
		if err := source.addTo(unfinished); err != nil {
			log.Printf("The OSD %s is left out: %v", source.UUID, err)
			failures = append(failures, err)
		}
	}
	out, err := run("ceph-monstore-tool", unfinished, "show-versions", "--", "--map-type", "osdmap")
	epoch := lastEpoch.FindStringSubmatch(out)
	if epoch == nil || len(failures) == len(settings.Collect.Sources) {
		return errors.Join(append(failures, err, errors.New("no OSD here has given its maps"))...)
	}
	if err := moveIntoPlace(unfinished, dir); err != nil {
		return err
	}
	return os.WriteFile(steward.TerminationLog, []byte(epoch[1]), 0o644)
}

// stopTime is how long an OSD may take to stop and let go of its device.
const stopTime = time.Minute

// attach finds and unlocks one of the OSD's disks.
func (s Source) attach(role blockdev.Role) (*device, error) {
	found, err := needDisk(blockdev.Member{DeviceID: s.UUID, Role: role})
	if err != nil {
		return nil, err
	}
	return found, found.unlockIfEncrypted()
}

// prime fills a folder from which Ceph's tools can open the OSD.
func (s Source) prime(dir string) (err error) {
	var data *device
	switch {
	case s.Folder != "":
		data = fileIn(s.Folder, s.UUID)
	case s.Volume != "":
		data = dataAt(s.Volume, s.UUID)
		err = data.unlockIfEncrypted()
	default:
		data, err = s.attach(blockdev.Data)
	}
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if _, err := run("ceph-bluestore-tool", "prime-osd-dir", "--no-mon-config", "--dev", data.path, "--path", dir); err != nil {
		return err
	}
	label, err := data.label()
	// The OSD gets a new key, and the one that it was made with may be of a type that is no longer allowed.
	if err := errors.Join(err, os.RemoveAll(filepath.Join(dir, KeyringFile)), link(dir, BlockFile, data)); err != nil || label == nil || !label.NeedsDatabase {
		return err
	}
	db, err := s.attach(blockdev.Database)
	if err != nil {
		return err
	}
	return link(dir, databaseLink, db)
}

func (s Source) addTo(store string) error {
	dir := filepath.Join("/var/lib/ceph/osd", s.UUID)
	if err := s.prime(dir); err != nil {
		return err
	}
	for start := time.Now(); ; time.Sleep(2 * time.Second) {
		_, err := run("ceph-objectstore-tool", "--no-mon-config", "--type", "bluestore", "--data-path", dir, "--op", "update-mon-db", "--mon-store-path", store)
		if err == nil || time.Since(start) > stopTime {
			return err
		}
	}
}
