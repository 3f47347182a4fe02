package lab

import (
	"errors"
	"io"
	"log"
	"net"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/lab/control"
	"keelson.dev/keelson/internal/lab/folder"
	"keelson.dev/keelson/internal/lab/kube"
	"keelson.dev/keelson/internal/lab/process"
)

// startHub starts the process that holds the lab's network. Its one tie to the host's
// network is a listening socket on loopback, which it inherits.
func (l *Lab) startHub(s *state, authority *kube.Authority) error {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	socket, err := listener.File()
	if err != nil {
		return err
	}
	defer func() { _ = socket.Close() }()
	if err := authority.WriteKubeconfig(l.kubeconfig(), "https://"+listener.Addr().String(), control.Administrator); err != nil {
		return err
	}
	// Whoever ran sudo will want to use it without.
	if uid, err := strconv.Atoi(os.Getenv("SUDO_UID")); err == nil {
		if err := os.Chown(l.kubeconfig(), uid, -1); err != nil {
			return err
		}
	}
	return l.spawn(daemon{
		role: roleHub, dir: l.home.Path(), log: l.home.Path("control/log/hub.log"),
		namespaces: unix.CLONE_NEWNET, cgroup: s.cgroup().Child("hub"), files: []*os.File{socket},
		prepare: func(id process.ID) error {
			s.Hub = id
			return errors.Join(l.save(s), s.wireHub())
		},
	})
}

func runHub(dir string) error {
	home, err := folder.Claim(dir)
	if err != nil {
		return err
	}
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		return err
	}
	l := &Lab{home: home}
	s, err := l.read()
	if err != nil {
		return err
	}
	go l.watchLoops()
	for {
		client, err := listener.Accept()
		if err != nil {
			log.Print(err)
			time.Sleep(time.Second)
			continue
		}
		go forward(client, s.Site.API())
	}
}

func forward(client net.Conn, apiAddress string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", apiAddress)
	if err != nil {
		return
	}
	// TLS has no use for half a connection, so the end of either side ends both.
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}
