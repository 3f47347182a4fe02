// Package restic runs the program restic on a repository in a target.
package restic

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"keelson.dev/keelson/internal/backup/remote"
	"keelson.dev/keelson/internal/mover/order"
	"keelson.dev/keelson/kit"
)

// Host is the host name of every mover's pod. restic records it in its locks, which tells them from a person's.
const Host = "keelson-mover"

// restic's exit codes.
const (
	exitIncomplete    = 3
	exitNoRepository  = 10
	exitLocked        = 11
	exitWrongPassword = 12
)

// Repository is an open repository.
type Repository struct {
	bridge *bridge
	// dir holds restic's cache and temporary files.
	dir          string
	password     string
	env, options []string
	// Say prints a line of progress.
	Say func(string)
}

// With opens a repository for as long as work takes. If the target fails, it ends work's context and returns that failure.
func With(ctx context.Context, place order.Repository, writes bool, work func(context.Context, *Repository) error) (err error) {
	folder, err := place.Target.Open()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "restic-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	socket := filepath.Join(dir, "bridge.sock")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	r := &Repository{bridge: &bridge{folder: folder.Below(place.Path), giveUp: giveUp}, dir: dir, password: place.Password, Say: func(string) {}}
	server := &http.Server{Handler: r.bridge.handler(), ReadHeaderTimeout: time.Minute}
	go func() { giveUp(server.Serve(listener)) }()
	defer func() { err = errors.Join(err, server.Close()) }()

	r.env = append(os.Environ(), "RESTIC_REPOSITORY=rest:http+unix://"+socket+":/", "RESTIC_PASSWORD_FILE=/dev/stdin",
		"RESTIC_CACHE_DIR="+dir, "TMPDIR="+dir, "RESTIC_PROGRESS_FPS=0.2",
		// restic's buffers grow with the processors that it may use. The soft limit only makes it collect garbage sooner.
		"GOMAXPROCS=4", "GOMEMLIMIT=300MiB",
		// Each mount has another device number, which would otherwise make every folder count as changed.
		"RESTIC_FEATURES=device-id-for-hardlinks")
	if limit := strconv.FormatInt(max(place.BytesPerSecond>>10, 1), 10); place.BytesPerSecond > 0 {
		r.options = []string{"--limit-upload", limit, "--limit-download", limit}
	}
	if writes {
		err = r.removeLocksOfMovers(ctx)
	} else {
		r.options = append(r.options, "--no-lock")
	}
	if err == nil {
		err = work(ctx, r)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Uploaded returns the bytes that have been sent to the target.
func (r *Repository) Uploaded() int64 { return r.bridge.uploaded.Load() }

// failure is an exit of restic with an error.
type failure struct {
	command string
	code    int
	// complaints are the first lines of its standard error, and last is the last.
	complaints []complaint
	last       complaint
}

// complaint is one error message. Item is set if it is about a file.
type complaint struct {
	Message string `json:"message"`
	Error   struct {
		Message string `json:"message"`
	} `json:"error"`
	Item string `json:"item"`
}

func (c complaint) String() string { return strings.TrimSpace(cmp.Or(c.Error.Message, c.Message)) }

func (f *failure) Error() string {
	said := f.last.String()
	if len(f.complaints) > 1 {
		said = f.complaints[0].String() + "; " + said
	}
	return fmt.Sprintf("restic %s: %s", f.command, said)
}

// run runs one command. If read is not nil, it gets the standard output, and if onComplaint is not, each error message.
func (r *Repository) run(ctx context.Context, read func(io.Reader) error, onComplaint func(complaint), args ...string) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	cmd := exec.CommandContext(running, "restic", append(args, r.options...)...)
	cmd.Env, cmd.Dir, cmd.Stdin = r.env, r.dir, strings.NewReader(r.password)
	// restic removes its lock when it is interrupted.
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, 4*time.Second
	stdout, outErr := cmd.StdoutPipe()
	stderr, errErr := cmd.StderrPipe()
	if err := cmp.Or(outErr, errErr, cmd.Start()); err != nil {
		return err
	}
	failed, heard := &failure{command: args[0]}, make(chan struct{})
	go func() {
		defer close(heard)
		failed.listen(stderr, onComplaint)
	}()
	var readErr error
	if read != nil {
		readErr = read(stdout)
	}
	// Output that ends early is a result of restic's own failure, which says more.
	if readErr != nil && !errors.Is(readErr, io.ErrUnexpectedEOF) {
		stop()
	}
	_, _ = io.Copy(io.Discard, stdout)
	<-heard
	err := cmd.Wait()
	switch failed.code = cmd.ProcessState.ExitCode(); {
	case err == nil || running.Err() != nil:
		return cmp.Or(readErr, running.Err())
	case failed.code == exitWrongPassword:
		return kit.Stalled(string(remote.ErrWrongPassword), "The PASSWORD in the BackupTarget's Secret does not open the repository, or its key is damaged")
	case failed.code == exitLocked:
		return kit.Waiting(string(remote.ErrLocked), "Somebody's restic has locked the repository. If that has ended, run `restic unlock`")
	case failed.code < 0:
		return fmt.Errorf("restic %s: %w", args[0], err)
	}
	return failed
}

func (f *failure) listen(stderr io.Reader, onComplaint func(complaint)) {
	const most = 5
	for lines := bufio.NewReader(stderr); ; {
		line, err := lines.ReadBytes('\n')
		var c complaint
		if json.Unmarshal(line, &c) != nil {
			c.Message = string(line)
		}
		if c.String() != "" {
			if f.last = c; len(f.complaints) < most {
				f.complaints = append(f.complaints, c)
			}
			if onComplaint != nil {
				onComplaint(c)
			}
		}
		if err != nil {
			return
		}
	}
}

// eachMessage reads restic's lines of JSON, and skips any other lines.
func eachMessage[T any](use func(T)) func(io.Reader) error {
	return func(output io.Reader) error {
		lines := bufio.NewScanner(output)
		lines.Buffer(nil, 64<<20)
		for lines.Scan() {
			var message T
			if !bytes.HasPrefix(lines.Bytes(), []byte("{")) {
				continue
			} else if err := json.Unmarshal(lines.Bytes(), &message); err != nil {
				return fmt.Errorf("reading restic's output: %w", err)
			}
			use(message)
		}
		return lines.Err()
	}
}

// names lists one kind of file in the repository, such as its snapshots.
func (r *Repository) names(ctx context.Context, kind string) (names []string, _ error) {
	for entry, err := range r.bridge.folder.List(ctx, kind) {
		if err != nil {
			return nil, remote.Explain(err)
		}
		names = append(names, path.Base(entry.Name))
	}
	return names, nil
}

// removeLocksOfMovers removes what killed movers have left. No other mover is running, or this one would not write.
func (r *Repository) removeLocksOfMovers(ctx context.Context) error {
	locks, err := r.names(ctx, "locks")
	for _, id := range locks {
		var lock struct{ Hostname string }
		// A lock that cannot be read may just have been given up. If not, restic names it.
		read := func(output io.Reader) error { return json.NewDecoder(output).Decode(&lock) }
		if r.run(ctx, read, nil, "cat", "lock", id, "--no-lock") == nil && lock.Hostname == Host {
			err = cmp.Or(err, remote.Explain(r.bridge.folder.Remove(ctx, "locks/"+id)))
		}
	}
	return err
}

// Exists reports whether the repository has been made.
func (r *Repository) Exists(ctx context.Context) (bool, error) {
	_, err := r.bridge.folder.Read(ctx, "config")
	if remote.IsMissing(err) {
		return false, nil
	}
	return err == nil, remote.Explain(err)
}

// Ensure makes the repository unless it exists.
func (r *Repository) Ensure(ctx context.Context) error {
	if exists, err := r.Exists(ctx); exists || err != nil {
		return err
	}
	keys, keysErr := r.names(ctx, "keys")
	packs, packsErr := r.names(ctx, "data")
	if err := cmp.Or(keysErr, packsErr); err != nil {
		return err
	} else if len(packs) > 0 {
		return kit.Stalled("RepositoryDamaged", "The target has lost the object %s, without which restic cannot open the repository. "+
			"Put it back, or move the repository's other objects away", r.bridge.folder.Key("config"))
	}
	// An init that was cut short has left a key to nothing, and restic would refuse to start again.
	for _, key := range keys {
		if err := r.bridge.folder.Remove(ctx, "keys/"+key); err != nil {
			return remote.Explain(err)
		}
	}
	return r.run(ctx, nil, nil, "init")
}
