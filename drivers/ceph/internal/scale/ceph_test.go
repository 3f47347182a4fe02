//go:build apiserver

package scale_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/sim"
	"keelson.dev/keelson/drivers/ceph/internal/sim/monitors"
)

// The simulated Ceph's latencies are the lab's, with Ceph's default timers.
const (
	readTakes = 2 * time.Millisecond
	// A write waits for the monitors' next commit. They commit once a second, or soon after a quiet second.
	commitEvery, commitSoonest = time.Second, 50 * time.Millisecond
	podStartTakes              = 3 * time.Second
)

// slowCeph serves a simulated Ceph to the operator's process, as slowly as a real one answers.
type slowCeph struct {
	*sim.Cluster

	mu     sync.Mutex
	commit time.Time
}

// call is a command or, if it has an Entity, a login.
type call struct {
	Request, Input []byte
	Addresses      []string
	Entity, Key    string
}

// These headers carry a refusal. Any other error is told by the status, and counts as the lack of a quorum.
const errnoHeader, textHeader = "Errno", "Text"

func (m *slowCeph) nextCommit() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	if now := time.Now(); now.After(m.commit) {
		m.commit = now.Add(max(time.Until(m.commit.Add(commitEvery)), commitSoonest))
	}
	return m.commit
}

func (m *slowCeph) answer(c call) ([]byte, string, error) {
	if time.Sleep(readTakes); c.Entity != "" {
		return nil, "", m.LogIn(c.Addresses, c.Entity, c.Key)
	}
	if _, writes := sim.Classify(c.Request); writes {
		time.Sleep(time.Until(m.nextCommit()))
	}
	return m.Command(c.Request, c.Input)
}

func (m *slowCeph) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var c call
	if err := json.NewDecoder(r.Body).Decode(&c); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	out, text, err := m.answer(c)
	var errno sim.Errno
	if err != nil && !errors.As(err, &errno) {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set(errnoHeader, strconv.Itoa(int(errno)))
	w.Header().Set(textHeader, text)
	w.Header().Set("Content-Length", strconv.Itoa(len(out)))
	_, _ = w.Write(out)
}

// remote is the operator's end of that.
type remote struct {
	address string
	client  *http.Client
}

func (r remote) LogIn(addresses []string, entity, key string) error {
	_, _, err := r.send(call{Addresses: addresses, Entity: entity, Key: key})
	return err
}

func (r remote) Command(request, input []byte) ([]byte, string, error) {
	return r.send(call{Request: request, Input: input})
}

func (r remote) send(c call) ([]byte, string, error) {
	response, err := r.client.Post(r.address, "application/json", bytes.NewReader(encoded(c)))
	if err != nil {
		return nil, "", err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, "", monitors.ErrNoQuorum
	}
	out := make([]byte, response.ContentLength)
	_, err = io.ReadFull(response.Body, out)
	errno, errnoErr := strconv.Atoi(response.Header.Get(errnoHeader))
	if err = errors.Join(err, errnoErr); err != nil || errno == 0 {
		return out, "", err
	}
	return out, response.Header.Get(textHeader), sim.Errno(errno)
}

func encoded[T any](value T) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}
