//go:build linux

package luks

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/driver/blockdev"
)

// Key is one device's passphrase, and the ID of the cluster's key that it follows from.
type Key struct {
	ID         string `json:"id"`
	Passphrase string `json:"passphrase"`
}

// Volume is a device that has Keelson's LUKS header.
type Volume struct {
	Token
	path string
	size int64
}

// Load returns nil for a device that has no such header.
func Load(path string) (*Volume, error) {
	device, err := blockdev.Open(path)
	if err != nil {
		return nil, err
	}
	token, err := Read(device, device.Size())
	if err = errors.Join(err, device.Close()); token == nil || err != nil {
		return nil, err
	}
	return &Volume{*token, path, device.Size()}, nil
}

// A passphrase has 256 random bits, so stretching it again would only cost memory and time at each start.
var quickDerivation = []string{"--pbkdf", "pbkdf2", "--pbkdf-force-iterations", "1000"}

// Create replaces a device's claim with a header that has the same label. scratch is a directory in memory.
//
// cryptsetup would erase the claim before it wrote the header, and a crash between the two would leave a disk with no owner.
// So the header is made in a file and copied, with its first sector last.
func Create(path, scratch string, want blockdev.Member, key Key) (_ *Volume, err error) {
	disk, err := os.OpenFile(path, os.O_RDWR|os.O_EXCL|os.O_SYNC, 0)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, disk.Close()) }()
	device, err := blockdev.Open(path)
	if err != nil {
		return nil, err
	}
	claim, err := blockdev.ReadClaim(device, device.Size())
	if err = errors.Join(err, device.Close()); err != nil {
		return nil, err
	}
	if claim == nil || claim.Member() != want {
		return nil, errors.New("the device does not carry the claim for this OSD; it is left as it is")
	}
	token := Token{Cluster: claim.Cluster, ClusterID: claim.ClusterID, DeviceID: claim.DeviceID, Role: claim.Role, KeyID: key.ID}
	header, err := newHeader(filepath.Join(scratch, "keelson-luks-header"), token, device.SectorSize(), key)
	if err != nil {
		return nil, err
	}
	const claimSector = 512
	if _, err := disk.WriteAt(header[claimSector:], claimSector); err != nil {
		return nil, err
	}
	if _, err := disk.WriteAt(header[:claimSector], 0); err != nil {
		return nil, err
	}
	return &Volume{token, path, device.Size()}, nil
}

func newHeader(file string, token Token, sector int64, key Key) (_ []byte, err error) {
	if err := os.WriteFile(file, make([]byte, dataOffset+1<<20), 0o600); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.Remove(file)) }()
	if err := cryptsetup(slices.Concat([]string{
		"luksFormat", file, input(0), "--type", "luks2", "--label", "keelson", "--cipher", "aes-xts-plain64", "--key-size", "512",
		"--sector-size", fmt.Sprint(sector), "--offset", fmt.Sprint(dataOffset / 512), "--luks2-metadata-size", fmt.Sprint(headerSize),
	}, quickDerivation), key.Passphrase); err != nil {
		return nil, err
	}
	if err := (&Volume{path: file}).store(token); err != nil {
		return nil, err
	}
	header, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return header[:dataOffset], nil
}

// store replaces the token. LUKS keeps one whole copy of the header throughout.
func (v *Volume) store(token Token) error {
	token.Type, token.Keyslots, token.Format = tokenType, []string{}, tokenFormat
	text, err := json.Marshal(token)
	if err != nil {
		return err
	}
	if err := cryptsetup([]string{"token", "import", v.path, "--token-id", tokenID, "--token-replace", "--json-file", input(0)}, string(text)); err != nil {
		return err
	}
	v.Token = token
	return nil
}

// NoteReady records that BlueStore is formatted, and uses the whole device.
func (v *Volume) NoteReady(needsDatabase bool) error {
	token := v.Token
	token.UsableBytes, token.NeedsDatabase = v.size, needsDatabase
	if token.FormattedBytes == 0 {
		token.FormattedBytes = v.size
	}
	if token.Contents == v.Contents {
		return nil
	}
	return v.store(token)
}

// Fitting returns those of the keys that unlock the device. It fails if none does.
func (v *Volume) Fitting(keys []Key) (fitting []Key, _ error) {
	for _, key := range keys {
		const wrongPassphrase = 2
		if err := cryptsetup([]string{"open", "--test-passphrase", v.path, "--key-file", input(0)}, key.Passphrase); err == nil {
			fitting = append(fitting, key)
		} else if exitCode(err) != wrongPassphrase {
			return nil, err
		}
	}
	if len(fitting) == 0 {
		return nil, errors.New("the key in the Secret that spec.encryption names does not unlock the disk; it is left as it is")
	}
	return fitting, nil
}

// admit makes the first of the keys unlock the device, and returns those that did before.
func (v *Volume) admit(keys []Key) ([]Key, error) {
	fitting, err := v.Fitting(keys)
	if err != nil || fitting[0] == keys[0] {
		return fitting, err
	}
	add := append([]string{"luksAddKey", v.path, input(1), "--key-file", input(0)}, quickDerivation...)
	return fitting, cryptsetup(add, fitting[0].Passphrase, keys[0].Passphrase)
}

// Rekey leaves the first of the keys as the only one that unlocks the device. It rewrites no data. One of the keys fits
// after every step, and it goes on from wherever it was cut short.
func (v *Volume) Rekey(keys []Key) error {
	fitting, err := v.admit(keys)
	if err != nil {
		return err
	}
	present := keys[0]
	for _, earlier := range slices.DeleteFunc(fitting, func(key Key) bool { return key == present }) {
		if err := cryptsetup([]string{"luksRemoveKey", v.path, input(0)}, earlier.Passphrase); err != nil {
			return err
		}
	}
	if v.KeyID == present.ID {
		return nil
	}
	token := v.Token
	token.KeyID = present.ID
	return v.store(token)
}

// Unlock makes a device node for the decrypted contents. They stay unlocked until this process, or the program that it
// becomes, has ended: the kernel then removes the mapping and forgets the key, however the process ends.
func (v *Volume) Unlock(key Key, node string) error {
	name := blockdev.UnlockedPrefix + v.DeviceID
	if v.Role != blockdev.Data {
		name += "-" + strings.ToLower(string(v.Role))
	}
	if err := awaitLocked(name); err != nil {
		return err
	}
	if err := cryptsetup([]string{"open", v.path, name, "--key-file", input(0), "--disable-keyring"}, key.Passphrase); err != nil {
		return err
	}
	return errors.Join(hold(filepath.Join("/dev/mapper", name), node), cryptsetup([]string{"close", "--deferred", name}))
}

// hold copies a device node, which cryptsetup is about to remove, and opens it with a descriptor that survives exec.
func hold(mapping, node string) error {
	var stat unix.Stat_t
	if err := unix.Stat(mapping, &stat); err != nil {
		return &os.PathError{Op: "stat", Path: mapping, Err: err}
	}
	if err := unix.Mknod(node, unix.S_IFBLK|0o600, int(stat.Rdev)); err != nil {
		return &os.PathError{Op: "mknod", Path: node, Err: err}
	}
	_, err := unix.Open(node, unix.O_RDONLY, 0)
	return os.NewSyscallError("open", err)
}

// lockTime is how long an earlier process may take to let go of its mapping.
const lockTime = time.Minute

// awaitLocked removes a mapping that an earlier start has left, as it does if it is killed just after making it.
func awaitLocked(name string) error {
	const noSuchMapping = 4
	for start := time.Now(); ; time.Sleep(time.Second) {
		err := cryptsetup([]string{"close", name})
		if err == nil || exitCode(err) == noSuchMapping {
			return nil
		}
		const busy = 5
		if exitCode(err) != busy || time.Since(start) > lockTime {
			return err
		}
	}
}

// input is the path at which cryptsetup reads one of its inputs.
func input(index int) string { return "/proc/self/fd/" + strconv.Itoa(3+index) }

// cryptsetup gets its inputs through pipes, so that no key is in an argument or a file. It never prints one.
func cryptsetup(args []string, inputs ...string) (err error) {
	cmd := exec.Command("cryptsetup", append([]string{"--batch-mode"}, args...)...)
	// The node's udev cannot answer into a container.
	cmd.Env = append(os.Environ(), "DM_DISABLE_UDEV=1")
	for _, text := range inputs {
		reader, writer, err := os.Pipe()
		if err != nil {
			return err
		}
		defer func() { _ = reader.Close() }()
		// An input is far smaller than a pipe's buffer.
		_, err = writer.WriteString(text)
		if err := errors.Join(err, writer.Close()); err != nil {
			return err
		}
		cmd.ExtraFiles = append(cmd.ExtraFiles, reader)
	}
	out, err := cmd.CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		return errors.New("the image has no cryptsetup, which an encrypted disk needs")
	} else if err != nil {
		return fmt.Errorf("cryptsetup %s: %s: %w", args[0], bytes.Join(bytes.Fields(out), []byte(" ")), err)
	}
	return nil
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return -1
}
