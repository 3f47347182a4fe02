//go:build lab

// Package chaos_test runs random faults against clients that record each acknowledged write, and kills the
// operator at each step of its longer jobs.
package chaos_test

import (
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"keelson.dev/keelson/test/scenario"
)

var (
	seed   = flag.Uint64("seed", 1, "chooses the faults")
	from   = flag.Int("from", 0, "how many of the seed's faults to skip, because an earlier run has had them")
	faults = flag.Int("faults", 100, "how many faults to run; the last round is played to its end")
	limit  = flag.Duration("for", 0, "start no round after this time")
)

const cluster = "StorageCluster/main"

// longestBackOff is how long a kubelet waits to restart a container that has been killed seven times in quick succession.
const longestBackOff = 5 * time.Minute

func TestMain(m *testing.M) {
	scenario.AddPatience(longestBackOff)
	scenario.Main(m)
}

// serveInLab returns a server that has yet to be started.
func serveInLab(w *scenario.World, handler http.Handler) (server *httptest.Server, port string) {
	listener, err := w.Lab.Listen()
	w.Must(err)
	server = &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}}
	w.Cleanup(server.Close)
	return server, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}
