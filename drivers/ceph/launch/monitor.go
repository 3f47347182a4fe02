package launch

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/driver/steward"
)

const (
	adminKeyring  = confDir + "/keyring"
	oldestRelease = 18
)

func (l *launcher) prepareMonitor() ([]string, error) {
	keyring := KeyringFile
	if _, err := os.Stat(givenFile(OldKeyringFile)); err == nil && !knowsNewKeys() {
		keyring = OldKeyringFile
	}
	if err := errors.Join(l.install(keyring, adminKeyring), steward.KeepIdentity(steward.FilesDir, steward.StateDir)); err != nil {
		return nil, err
	}
	dir := filepath.Join(steward.StateDir, StoreOf(l.ID))
	address := []string{"--public-addrv", l.Network.vector(l.Monitor.Address)}
	// Only an empty folder can be removed.
	if err := os.Remove(dir); err == nil || errors.Is(err, fs.ErrNotExist) {
		if err := l.makeStore(dir, address); err != nil {
			return nil, err
		}
	}
	// The store's keyring is what a monitor falls back on, so it follows a renewal of the keys.
	return append(address, "--mon-data", dir), errors.Join(l.own(dir), l.install(keyring, filepath.Join(dir, KeyringFile)))
}

func knowsNewKeys() bool {
	// The tool exits with an error after printing its help.
	help, _ := exec.Command("monmaptool", "--help").CombinedOutput()
	return bytes.Contains(help, []byte("--auth-allowed-ciphers"))
}

// makeStore builds the store beside its place and moves it there whole.
func (l *launcher) makeStore(dir string, address []string) error {
	unfinished, monmap := dir+".new", filepath.Join(runDir, "monmap")
	if _, err := os.Stat(filepath.Join(InheritedDir, "store.db")); err == nil && l.Monitor.Inherits {
		if err := errors.Join(os.RemoveAll(unfinished), os.CopyFS(unfinished, os.DirFS(InheritedDir)), os.Chmod(unfinished, 0o750)); err != nil {
			return fmt.Errorf("copying the monitor's earlier store: %w", err)
		}
		return moveIntoPlace(unfinished, dir)
	}
	_, err := os.Stat(filepath.Join(steward.StateDir, l.Monitor.From))
	recovering := l.Monitor.From != "" && err == nil
	if !recovering {
		if err := l.getMap(monmap); err != nil {
			return err
		}
	}
	if err = errors.Join(os.RemoveAll(unfinished), l.mkdir(unfinished)); err == nil && recovering {
		err = l.recoverStore(unfinished, monmap)
	} else if err == nil {
		_, err = run("ceph-mon", slices.Concat([]string{"--mkfs", "--mon-data", unfinished, "--monmap", monmap, "--keyring", adminKeyring}, address, l.commonArgs())...)
	}
	if err != nil {
		return err
	}
	return moveIntoPlace(unfinished, dir)
}

// operatorsTurn is how long a monitor that has lost its store leaves the operator to move it to another node.
const operatorsTurn = time.Minute

// foundedMark outlives the container, as all of a pod's /dev/shm does.
const foundedMark = "/dev/shm/keelson-founded"

// checkFounding fails every other time that one pod asks to found a cluster. A kubelet can restart a container with
// settings from before the first quorum, and then updates them. A monitor that trusted those would make an empty store.
func checkFounding(mark string) error {
	if os.Remove(mark) == nil {
		return errors.New("this monitor's store is gone; it starts again, to learn whether the cluster has had a quorum")
	}
	return os.WriteFile(mark, nil, 0o600)
}

func (l *launcher) getMap(path string) error {
	if len(l.Monitor.Founders) > 0 {
		if err := checkFounding(foundedMark); err != nil {
			return err
		}
		return l.newMap(path, l.Monitor.Founders...)
	}
	if l.Monitor.Stored {
		log.Print("This monitor's store is gone")
		time.Sleep(operatorsTurn)
	}
	return l.fetchMap(path)
}

func moveIntoPlace(unfinished, dir string) error {
	if err := syncTree(unfinished); err != nil {
		return err
	}
	if err := unix.Renameat2(unix.AT_FDCWD, unfinished, unix.AT_FDCWD, dir, unix.RENAME_NOREPLACE); err != nil {
		return fmt.Errorf("moving the new store into place: %w", err)
	}
	return steward.Sync(steward.StateDir)
}

func syncTree(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return steward.Sync(path)
	})
}

var versionLine = regexp.MustCompile(`ceph version (\d+)\.`)

func (l *launcher) newMap(path string, founders ...Founder) error {
	out, err := run("ceph-mon", "--version")
	if err != nil {
		return err
	}
	match := versionLine.FindStringSubmatch(out)
	if match == nil {
		return errors.New("ceph-mon does not say its version")
	}
	if release, _ := strconv.Atoi(match[1]); release < oldestRelease {
		return fmt.Errorf("the image has Ceph %d; Keelson needs %d or later", release, oldestRelease)
	}
	args := []string{"--create", "--clobber", "--fsid", l.FSID, "--enable-all-features", "--set-min-mon-release", match[1]}
	for _, founder := range founders {
		args = append(args, "--addv", founder.Name, l.Network.vector(founder.Address))
	}
	_, err = run("monmaptool", append(args, path)...)
	return err
}

// fetchMap waits here, because a container that keeps exiting is restarted ever more slowly.
func (l *launcher) fetchMap(path string) error {
	for {
		if _, err := run("ceph", "--connect-timeout", "10", "mon", "getmap", "-o", path); err == nil {
			return nil
		}
		log.Print("This monitor has no store and can only join a quorum; waiting for one")
		time.Sleep(2 * time.Second)
	}
}
