package probe

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const trialMebibytes = 4

// TryVolume writes a file in a folder, flushes it, and reads it back from the storage.
func TryVolume(folder string) (result string, err error) {
	want := make([]byte, trialMebibytes<<20)
	_, _ = rand.Read(want) // It never fails.
	file, err := os.CreateTemp(folder, "keelson-doctor-")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
	start := time.Now()
	if _, err := file.Write(want); err != nil {
		return "", err
	}
	if err := file.Sync(); err != nil {
		return "", err
	}
	took := time.Since(start)
	if err := unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED); err != nil {
		return "", fmt.Errorf("dropping the cached copy: %w", err)
	}
	got, err := os.ReadFile(file.Name())
	if err != nil {
		return "", err
	}
	if !bytes.Equal(got, want) {
		return "", errors.New("what was read back differs from what was written")
	}
	return fmt.Sprintf("wrote %d MiB in %d ms and read it back", trialMebibytes, took.Milliseconds()), nil
}
