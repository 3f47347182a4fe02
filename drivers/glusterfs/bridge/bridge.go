// Package bridge lets Gluster's processes talk to each other while only some of them use TLS.
//
// A Gluster port speaks either TLS or plain RPC, so a running cluster could only change over by stopping
// altogether. A Bridge stands on glusterd's port, admits both, and speaks to each daemon as that one requires.
// Clients ask glusterd for a brick's port, and are told that of a further listener of the Bridge.
package bridge

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"strconv"
	"sync"
	"time"

	"keelson.dev/keelson/driver/mtls"
)

// Bridge serves the daemons of one node.
type Bridge struct {
	Config *tls.Config
	// Glusterd is the port that glusterd has moved to, and GlusterdTLS says what it speaks there.
	Glusterd    int
	GlusterdTLS bool

	mu sync.Mutex
	// bricks holds the Bridge's port for each port of a brick.
	bricks map[uint32]uint32
}

// Serve works until the listener is closed.
func (b *Bridge) Serve(listener net.Listener) error {
	return mtls.Serve(listener, func(conn net.Conn) {
		queries := &portQueries{bridge: b}
		b.carry(conn, b.Glusterd, func() bool { return b.GlusterdTLS }, queries.noteCall, queries.editReply)
	})
}

// brickPort returns the port on which the Bridge serves a brick, and opens it the first time.
func (b *Bridge) brickPort(own uint32) (uint32, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if port, open := b.bricks[own]; open {
		return port, nil
	}
	listener, err := net.Listen("tcp", ":0")
	if err != nil {
		return 0, err
	}
	// A brick keeps to the options that it started with, so only the brick can say what it speaks.
	speaksTLS := func() bool { return !answersPlain(int(own)) }
	go func() {
		_ = mtls.Serve(listener, func(conn net.Conn) { b.carry(conn, int(own), speaksTLS, nil, nil) })
	}()
	if b.bricks == nil {
		b.bricks = map[uint32]uint32{}
	}
	b.bricks[own] = uint32(listener.Addr().(*net.TCPAddr).Port)
	return b.bricks[own], nil
}

func dial(port int) (net.Conn, error) {
	return net.DialTimeout("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)), mtls.HandshakeTime)
}

func (b *Bridge) carry(conn net.Conn, port int, speaksTLS func() bool, onCall, onReply func([]byte)) {
	client, err := mtls.Admit(conn, b.Config, true)
	if err != nil {
		return
	}
	secure := speaksTLS()
	daemon, err := dial(port)
	if err != nil {
		return
	}
	defer func() { _ = daemon.Close() }()
	if secure {
		ctx, cancel := context.WithTimeout(context.Background(), mtls.HandshakeTime)
		defer cancel()
		session := tls.Client(daemon, b.Config)
		if daemon = session; session.HandshakeContext(ctx) != nil {
			return
		}
	}
	// Whichever side ends first, and for whatever reason, both connections close and the client reconnects.
	ended := make(chan struct{}, 2)
	go func() {
		_ = copyRecords(daemon, client, onCall)
		ended <- struct{}{}
	}()
	go func() {
		_ = copyRecords(client, daemon, onReply)
		ended <- struct{}{}
	}()
	<-ended
}

const (
	lastFragment = 1 << 31
	// smallRecord is more than any query for a port needs.
	smallRecord = 8 << 10
)

// copyRecords shows the small records to edit, which may change their bytes. It never puts two in one write:
// Gluster waits for its socket before each, and would not notice one that OpenSSL has already read.
func copyRecords(to io.Writer, from io.Reader, edit func([]byte)) error {
	reader, buffer := bufio.NewReader(from), make([]byte, 64<<10)
	for {
		if _, err := io.ReadFull(reader, buffer[:4]); err != nil {
			return err
		}
		size := int(binary.BigEndian.Uint32(buffer) &^ lastFragment)
		for header, left := 4, size; header+left > 0; header = 0 {
			part := buffer[header:min(header+left, len(buffer))]
			if _, err := io.ReadFull(reader, part); err != nil {
				return err
			}
			if edit != nil && size <= smallRecord {
				edit(part)
			}
			if _, err := to.Write(buffer[:header+len(part)]); err != nil {
				return err
			}
			left -= len(part)
		}
	}
}

// Numbers of ONC RPC, and of Gluster's programs.
const (
	rpcCall, rpcReply = 0, 1
	rpcVersion        = 2
	portmapProgram    = 34123456
	portByBrick       = 1
	dumpProgram       = 123451501
	dumpVersion       = 1
	dumpPrograms      = 1
)

// word returns the 32-bit number at an index of a record.
func word(record []byte, index int) uint32 { return binary.BigEndian.Uint32(record[4*index:]) }

// portQueries follows the questions for a brick's port on one connection to glusterd.
type portQueries struct {
	bridge *Bridge
	// pending holds the IDs of those that have no answer yet.
	pending sync.Map
}

// noteCall reads a call's ID, type, RPC version, program, program version and procedure.
func (q *portQueries) noteCall(record []byte) {
	if len(record) >= 24 && word(record, 1) == rpcCall && word(record, 3) == portmapProgram && word(record, 5) == portByBrick {
		q.pending.Store(word(record, 0), true)
	}
}

// editReply replaces the port, which is the last of four words that follow a header of at least six.
func (q *portQueries) editReply(record []byte) {
	if len(record) < 8 || word(record, 1) != rpcReply {
		return
	}
	if _, asked := q.pending.LoadAndDelete(word(record, 0)); !asked || len(record) < 40 {
		return
	}
	// The port is zero while the brick is down. Without a listener, a client that speaks as the brick does still gets there.
	if last := record[len(record)-4:]; word(last, 0) != 0 {
		if port, err := q.bridge.brickPort(word(last, 0)); err == nil {
			binary.BigEndian.PutUint32(last, port)
		}
	}
}

// answersPlain asks a daemon for its programs. One that speaks TLS hangs up.
func answersPlain(port int) bool {
	conn, err := dial(port)
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	// The zeros are empty credentials and verifier, and the one argument.
	call := [...]uint32{lastFragment | 48, 1, rpcCall, rpcVersion, dumpProgram, dumpVersion, dumpPrograms, 0, 0, 0, 0, 0, 0}
	var reply [3]uint32
	return conn.SetDeadline(time.Now().Add(mtls.HandshakeTime)) == nil && binary.Write(conn, binary.BigEndian, call) == nil &&
		binary.Read(conn, binary.BigEndian, &reply) == nil && reply[1] == call[1] && reply[2] == rpcReply
}
