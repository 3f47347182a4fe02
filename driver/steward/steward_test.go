package steward

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
)

func serve(t *testing.T) (c Client, root string) {
	root = t.TempDir()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	c, server := Client{Address: listener.Addr().String(), Key: NewKey()}, Server{}
	(&Folders{Root: func(fs string) (string, error) { return filepath.Join(root, fs), nil }}).Handle(server)
	go func() { _ = server.Serve(listener, c.Key) }()
	return c, root
}

func TestOnlyTheKeyGetsIn(t *testing.T) {
	c, root := serve(t)
	c.Key = NewKey()
	if _, err := PutFolder.Call(t.Context(), c, Folder{Filesystem: "fs", Name: "a"}); !errors.Is(err, ErrUnreachable) {
		t.Errorf("with another key: %v", err)
	}
	// A client that does not check the steward must be refused by it.
	config, _ := c.Key.tls()
	config.VerifyConnection = nil
	conn, err := tls.Dial("tcp", c.Address, config)
	if err == nil {
		_, _ = conn.Write([]byte(`{"method":"folders.put","in":{"filesystem":"fs","name":"a"}}`))
		_, err = conn.Read(make([]byte, 1))
	}
	if entries, _ := os.ReadDir(root); err == nil || len(entries) > 0 {
		t.Errorf("the steward has served a stranger: %v, %v", err, entries)
	}
}

func TestFolders(t *testing.T) {
	c, _ := serve(t)
	ctx, a := t.Context(), Folder{Filesystem: "fs", Name: "a", Size: 5}
	if _, err := PutFolder.Call(ctx, c, a); err != nil {
		t.Fatal(err)
	}
	for _, bad := range []Folder{{Filesystem: "fs"}, {Filesystem: "fs", Name: ".."}, {Filesystem: "../fs", Name: "a"}, {Filesystem: "fs", Name: "a/b"}} {
		if _, err := DeleteFolder.Call(ctx, c, bad); err == nil {
			t.Errorf("deleting %+v is not refused", bad)
		}
	}
	if got, err := GetFolder.Call(ctx, c, a); err != nil || got.Size != 5 {
		t.Errorf("got %+v, %v", got, err)
	}
	for range 2 {
		if _, err := DeleteFolder.Call(ctx, c, a); err != nil {
			t.Error(err)
		}
	}
	names, _ := ListFolders.Call(ctx, c, a)
	if _, err := GetFolder.Call(ctx, c, a); !errors.Is(err, ErrNotFound) || len(names) > 0 {
		t.Errorf("after the deletion: %v, %v", err, names)
	}
}

func TestAnotherClustersIdentityIsKept(t *testing.T) {
	files, state := t.TempDir(), t.TempDir()
	for _, step := range []struct {
		offered, kept string
	}{{`{"id":"a","epoch":1}`, `{"id":"a","epoch":1}`}, {`{"id":"a","epoch":2}`, `{"id":"a","epoch":2}`}, {`{"id":"b"}`, `{"id":"a","epoch":2}`}} {
		if err := os.WriteFile(filepath.Join(files, IdentityFile), []byte(step.offered), 0o600); err != nil {
			t.Fatal(err)
		}
		err := KeepIdentity(files, state)
		if kept, _ := os.ReadFile(filepath.Join(state, IdentityFile)); string(kept) != step.kept || (err == nil) != (step.offered == step.kept) {
			t.Errorf("offered %s: the node keeps %s (%v)", step.offered, kept, err)
		}
	}
}
