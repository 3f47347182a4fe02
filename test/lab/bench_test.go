//go:build lab

package lab_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/internal/lab/process"
)

// bench drives a lab as its users do: through the program, and through the Go API.
type bench struct {
	*testing.T
	lab    *lab.Lab
	binDir string
}

func newBench(t *testing.T) bench {
	b := bench{T: t, binDir: t.TempDir()}
	b.build("keelson-lab", "../../cmd/keelson-lab")
	b.build("keelsond", "./testdata/fuseserver")
	b.writeHelper("first")
	var err error
	b.lab, err = lab.Open(b.binDir, t.Output())
	b.must(err)
	t.Cleanup(func() { b.must(b.lab.Down(context.Background())) })
	return b
}

func (b bench) build(name, source string) {
	cmd := exec.Command("go", "build", "-tags", "pacific,netgo,osusergo,grpcnotrace", "-o", filepath.Join(b.binDir, name), source)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("build %s: %v\n%s", name, err, out)
	}
}

func (b bench) writeHelper(content string) {
	b.must(os.WriteFile(filepath.Join(b.binDir, "keelson-helper"), []byte(content), 0o755))
}

func (b bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b bench) command(args ...string) *exec.Cmd {
	return exec.CommandContext(b.Context(), filepath.Join(b.binDir, "keelson-lab"), args...)
}

// try runs keelson-lab with a line split at spaces, and then further arguments as they are.
func (b bench) try(line string, more ...string) (string, error) {
	out, err := b.command(append(strings.Fields(line), more...)...).Output()
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) {
		err = fmt.Errorf("%s %s: %w: %s", line, strings.Join(more, " "), err, exit.Stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func (b bench) run(line string, more ...string) string {
	b.Helper()
	out, err := b.try(line, more...)
	b.must(err)
	return out
}

func (b bench) expect(want, line string, more ...string) {
	b.Helper()
	if got := b.run(line, more...); got != want {
		b.Errorf("%s %s printed %q, want %q", line, strings.Join(more, " "), got, want)
	}
}

func (b bench) refused(reason, line string, more ...string) {
	b.Helper()
	if _, err := b.try(line, more...); err == nil || !strings.Contains(err.Error(), reason) {
		b.Errorf("%s %s: got %v, want a failure with %q", line, strings.Join(more, " "), err, reason)
	}
}

func (b bench) eventually(line string, more ...string) {
	b.Helper()
	b.must(process.Await(b.Context(), time.Minute, func() error {
		_, err := b.try(line, more...)
		return err
	}))
}

// write puts text at the start of a file or device in a node, and flushes it.
func (b bench) write(node, path, text string) {
	b.Helper()
	b.must(b.lab.Exec(b.Context(), node, lab.Streams{In: strings.NewReader(text)}, "dd", "of="+path, "conv=fsync,notrunc"))
}

func (b bench) expectStart(node, path, text string) {
	b.Helper()
	b.expect(text, fmt.Sprintf("exec %s -- head -c %d %s", node, len(text), path))
}

func (b bench) startPods() {
	b.Helper()
	b.run("kubectl apply -f testdata/pods.yaml")
	b.run("kubectl wait --for=condition=Ready --timeout=60s pod --all")
}
