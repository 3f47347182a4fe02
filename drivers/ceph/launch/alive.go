package launch

import (
	"errors"
	"io"
	"io/fs"
	"log"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"keelson.dev/keelson/driver/steward"
)

// Alive returns nil if the daemon answers on its admin socket, or is still being prepared. It says
// nothing of the daemon's health: restarting one that waits for its peers would only make things worse.
func Alive() error {
	if _, err := os.Stat(startedFile); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	refreshFiles()
	// A daemon that an earlier helper has started gets its folder for crash reports here.
	if err := keepCrashes(); err != nil {
		log.Print(err)
	}
	var reporting sync.WaitGroup
	reporting.Go(reportCrashes)
	defer reporting.Wait()
	// A daemon opens its socket only after it has had its settings from the monitors.
	if err := tell(`{"prefix":"version"}`); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// tell sends a command to the daemon's admin socket, and waits for the start of its answer.
func tell(command string) error {
	conn, err := net.DialTimeout("unix", socket, 5*time.Second)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if err := conn.SetDeadline(time.Now().Add(15 * time.Second)); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, command+"\x00"); err != nil {
		return err
	}
	// The answer starts with its length.
	_, err = io.ReadFull(conn, make([]byte, 4))
	return err
}

// refreshFiles keeps a monitor's copies in step with its Secret, which changes while it runs. The probe
// is the only thing that runs beside the daemon; a failure here is no reason to restart it.
func refreshFiles() {
	if _, err := os.Stat(filepath.Join(FilesDir, IdentityFile)); err != nil {
		return
	}
	conf, err := os.ReadFile(filepath.Join(FilesDir, ConfFile))
	if err == nil {
		err = os.WriteFile(filepath.Join(confDir, ConfFile), conf, 0o600)
	}
	if err := errors.Join(err, steward.KeepIdentity(FilesDir, StateDir)); err != nil {
		log.Print(err)
	}
}
