package openfiles_test

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"keelson.dev/keelson/driver/openfiles"
	"keelson.dev/keelson/driver/steward"
)

const roleVariable = "OPENFILES_TEST_ROLE"

// TestMain lets the test program stand in for one that becomes a daemon. The daemon prints its limits.
func TestMain(m *testing.M) {
	become := func() error {
		return syscall.Exec("/bin/sh", []string{"sh", "-c", "echo $(ulimit -Sn) $(ulimit -Hn)"}, nil)
	}
	switch os.Getenv(roleVariable) {
	case "plain":
		log.Fatal(become())
	case "helper":
		steward.Main(map[string]func() error{"": become})
	default:
		os.Exit(m.Run())
	}
}

func limitsOfDaemon(t *testing.T, role string, hard uint64) (gotSoft, gotHard uint64) {
	cmd := exec.Command("/bin/sh", "-ec", fmt.Sprintf(`ulimit -Sn 1024; ulimit -Hn %d; exec "$0"`, hard), os.Args[0])
	cmd.Env = []string{roleVariable + "=" + role}
	out, err := cmd.CombinedOutput()
	if err == nil {
		_, err = fmt.Sscan(string(out), &gotSoft, &gotHard)
	}
	if err != nil {
		t.Fatalf("%v: %s", err, strings.TrimSpace(string(out)))
	}
	return gotSoft, gotHard
}

func TestDaemonsDoNotKeepTheRuntimesLimit(t *testing.T) {
	var own syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &own); err != nil {
		t.Fatal(err)
	}
	for _, hard := range []uint64{2048, own.Max} {
		if soft, _ := limitsOfDaemon(t, "plain", hard); soft != 1024 {
			t.Fatalf("a program that sets no limit passes on %d, so this test shows nothing", soft)
		}
		// Only a process with CAP_SYS_RESOURCE gets past its hard limit.
		soft, got := limitsOfDaemon(t, "helper", hard)
		if soft != got || (got != openfiles.Limit && got != min(hard, openfiles.Limit)) {
			t.Errorf("under the limits 1024 and %d, the daemon has %d and %d", hard, soft, got)
		}
	}
}
