//go:build lab

package scenario

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
)

// Command prepares a program to run against the lab.
func (w *World) Command(program string, args ...string) *exec.Cmd {
	kubeconfig, err := w.Lab.Kubeconfig()
	w.Must(err)
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+kubeconfig)
	return cmd
}

// Output runs a command and returns what it printed. An error includes its standard error.
func Output(cmd *exec.Cmd) (string, error) {
	var out, complaint bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &out, &complaint, time.Second
	err := cmd.Start()
	if err == nil {
		limit := time.AfterFunc(2**patience, func() { _ = cmd.Process.Kill() })
		err = cmd.Wait()
		limit.Stop()
	}
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s%s", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), err, &out, &complaint)
	}
	return strings.TrimSpace(out.String()), err
}

func (w *World) must(out string, err error) string {
	w.Helper()
	w.Must(err)
	return out
}

// Refused ends the test unless err says all the parts.
func (w *World) Refused(err error, parts ...string) {
	w.Helper()
	if err == nil {
		w.Fatalf("it succeeded, where it should have been refused with %q", parts)
	}
	w.Must(Holds(err.Error(), parts...))
}

// Failure drops the output of a Try method.
func Failure(_ string, err error) error { return err }

func (w *World) kubectl(args ...string) *exec.Cmd {
	path, err := w.Lab.Kubectl()
	w.Must(err)
	return w.Command(path, append([]string{"--namespace", w.Namespace}, args...)...)
}

// TryKubectl runs kubectl in the test's namespace.
func (w *World) TryKubectl(args ...string) (string, error) { return Output(w.kubectl(args...)) }

// Kubectl is TryKubectl that must succeed.
func (w *World) Kubectl(args ...string) string {
	w.Helper()
	return w.must(w.TryKubectl(args...))
}

// TryKeelson runs the keelson command.
func (w *World) TryKeelson(args ...string) (string, error) {
	return Output(w.Command(Path("bin", "keelson"), args...))
}

// Keelson is TryKeelson that must succeed.
func (w *World) Keelson(args ...string) string {
	w.Helper()
	return w.must(w.TryKeelson(args...))
}

// TryCeph runs one of Ceph's commands, which is split at spaces.
func (w *World) TryCeph(line string) (string, error) {
	return w.TryKeelson(append([]string{"ceph", w.Cluster, "--"}, strings.Fields(line)...)...)
}

// Ceph is TryCeph that must succeed.
func (w *World) Ceph(line string) string {
	w.Helper()
	return w.must(w.TryCeph(line))
}

// CephSays waits until a command's output has all the parts.
func (w *World) CephSays(line string, parts ...string) {
	w.Helper()
	w.Await(func() error {
		out, err := w.TryCeph(line)
		return cmp.Or(err, Holds(out, parts...))
	})
}

// CephJSON decodes a command's output.
func CephJSON[T any](w *World, line string) (value T) {
	w.Helper()
	w.Must(json.Unmarshal([]byte(w.Ceph(line+" --format json")), &value))
	return value
}

// Healthy waits until Ceph warns of nothing but the given checks and the monitors' free space, which on the lab is
// the host's.
func (w *World) Healthy(except ...string) {
	w.Helper()
	w.Await(func() error {
		out, err := w.TryCeph("health detail --format json")
		var health struct {
			Checks map[string]struct{ Muted bool }
		}
		if err := cmp.Or(err, json.Unmarshal([]byte(out), &health)); err != nil {
			return err
		}
		for code, check := range health.Checks {
			if !check.Muted && code != "MON_DISK_LOW" && !slices.Contains(except, code) {
				return errors.New("Ceph is not healthy: " + out)
			}
		}
		return nil
	})
}

// AsAdmin runs a script beside a monitor, where Ceph's programs have the administrator's key.
func (w *World) AsAdmin(script string) string {
	w.Helper()
	return w.Kubectl("-n", v1alpha1.Namespace, "exec", w.Daemons("mon")[0].Name, "--", "sh", "-ec", script)
}

// On runs a script in a node.
func (w *World) On(node, script string) string {
	w.Helper()
	return strings.TrimSpace(w.must(w.Lab.Output(w.Ctx(), node, "sh", "-ec", script)))
}

// CephWrites returns the commands of the administrator's key that the monitors have logged. They log those that
// write, and those that read keys, which are left out.
func (w *World) CephWrites() []string {
	w.Helper()
	return slices.DeleteFunc(strings.Split(w.AsAdmin("ceph log last 10000 info audit"), "\n"), func(line string) bool {
		return !strings.Contains(line, "entity='client.admin'") || strings.Contains(line, `"auth get"`) || strings.Contains(line, `"auth ls"`)
	})
}
