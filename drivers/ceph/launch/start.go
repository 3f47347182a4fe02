package launch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	confDir = "/etc/ceph"
	runDir  = "/run/ceph"
	socket  = runDir + "/daemon.asok"
	// startedFile tells the liveness probe that the daemon, and no longer this program, is running.
	startedFile = runDir + "/started"
)

// launcher holds what the preparation of every daemon needs.
type launcher struct {
	*Settings
	// The ceph user's numbers differ between distributions.
	uid, gid int
}

// Start prepares the daemon that the settings describe and replaces this process with it.
func Start() error {
	settings, err := readSettings()
	if err != nil {
		return err
	}
	l := &launcher{Settings: settings}
	if l.Export != nil {
		return l.startExport()
	}
	name := "ceph-" + l.Type
	if l.Gateway != nil {
		name = "radosgw"
	} else if l.Receiver != nil {
		name = l.Type
	}
	program, err := exec.LookPath(name)
	if err != nil {
		return fmt.Errorf("the image has no %s: spec.image must be a Ceph image", name)
	}
	if err := l.prepareContainer(); err != nil {
		return err
	}
	if l.RenewedKey {
		l.introduceKey()
	}
	prepareCrashReports()
	network, err := l.networkArgs(os.Getenv(EnvAddresses))
	if err != nil {
		return err
	}
	var args []string
	switch {
	case l.Monitor != nil:
		args, err = l.prepareMonitor()
	case l.OSD != nil:
		err = l.prepareOSD()
	case l.Gateway != nil:
		args, err = l.prepareGateway()
	case l.Receiver != nil:
		err = l.prepareReceiver()
	default:
		err = l.prepareDataDir()
	}
	if err != nil {
		return err
	}
	if err := os.WriteFile(startedFile, nil, 0o644); err != nil {
		return err
	}
	args = slices.Concat([]string{program, "--foreground", "--admin-socket", socket}, l.commonArgs(), network, args, l.Args)
	return syscall.Exec(program, args, os.Environ())
}

func (l *launcher) findUser() error {
	account, err := user.Lookup("ceph")
	if err != nil {
		return fmt.Errorf("the image has no user ceph: %w", err)
	}
	if l.uid, err = strconv.Atoi(account.Uid); err != nil {
		return err
	}
	l.gid, err = strconv.Atoi(account.Gid)
	return err
}

func (l *launcher) prepareContainer() error {
	if err := l.findUser(); err != nil {
		return err
	}
	// Debian's build looks for its object classes relative to the working directory.
	if err := errors.Join(os.Chdir("/"), os.MkdirAll(confDir, 0o755), l.mkdir(runDir)); err != nil {
		return err
	}
	return l.install(ConfFile, filepath.Join(confDir, ConfFile))
}

// commonArgs change defaults, which an administrator's own settings still override.
func (l *launcher) commonArgs() []string {
	return []string{
		"--id", l.name(), "--setuser", "ceph", "--setgroup", "ceph",
		"--default-log-to-file=false", "--default-log-to-stderr=true", "--default-mon-cluster-log-to-file=false",
		"--default-ms-bind-msgr1=" + strconv.FormatBool(l.Network.Legacy),
	}
}

// dataDir is where Ceph looks by default. It lies in the container and starts empty each time.
func (l *launcher) dataDir() string { return filepath.Join("/var/lib/ceph", l.Type, "ceph-"+l.ID) }

func (l *launcher) prepareDataDir() error {
	if err := l.mkdir(l.dataDir()); err != nil {
		return err
	}
	return l.install(KeyringFile, filepath.Join(l.dataDir(), KeyringFile))
}

func (l *launcher) mkdir(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Chown(dir, l.uid, l.gid)
}

// install copies one of the daemon's files to where the ceph user can read it.
func (l *launcher) install(name, path string) error {
	data, err := os.ReadFile(givenFile(name))
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	return os.Chown(path, l.uid, l.gid)
}

// own gives a tree to the ceph user. The top goes last, so a tree whose top is right is right throughout.
func (l *launcher) own(dir string) error {
	info, err := os.Stat(dir)
	if err != nil || int(info.Sys().(*syscall.Stat_t).Uid) == l.uid {
		return err
	}
	if err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		return os.Lchown(path, l.uid, l.gid)
	}); err != nil {
		return err
	}
	return os.Chown(dir, l.uid, l.gid)
}

// run runs one of Ceph's programs. Its output goes to the log and never into the error, which reaches status.
func run(program string, args ...string) (string, error) {
	out, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		log.Printf("%s %s:\n%s", program, strings.Join(args, " "), bytes.TrimSpace(out))
		return string(out), fmt.Errorf("%s failed: %w", program, err)
	}
	return string(out), nil
}

const (
	// commitTime is two of the monitors' ticks: one reports a used key to the leader, and one commits it.
	commitTime = 11 * time.Second
	loginTime  = 15 * time.Second
)

// introduceKey makes the monitors commit a pending key before the daemon depends on it. Until they have, they
// accept it for a login but encrypt the service keys with the old one, and a daemon that meets this can abort.
func (l *launcher) introduceKey() {
	ctx, cancel := context.WithTimeout(context.Background(), loginTime)
	defer cancel()
	login := exec.CommandContext(ctx, "ceph", "--name", l.Type+"."+l.ID, "--keyring", givenFile(KeyringFile), "fsid")
	// The login may meet the same fault, and has used the key all the same.
	if out, err := login.CombinedOutput(); err != nil {
		log.Printf("the first login with the new key ended with %v:\n%s", err, out)
	}
	time.Sleep(commitTime)
}
