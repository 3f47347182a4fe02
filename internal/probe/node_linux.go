package probe

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const reachTimeout = 3 * time.Second

// ServeNode answers requests until its input ends. The node's files are under root.
func ServeNode(in io.Reader, out io.Writer, root string) error {
	for requests := json.NewDecoder(in); ; {
		var request Request
		if err := requests.Decode(&request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading a request: %w", err)
		}
		if request.Format != Format {
			return fmt.Errorf("the request has format %d, and this agent reads format %d", request.Format, Format)
		}
		if err := json.NewEncoder(out).Encode(examine(request, root)); err != nil {
			return err
		}
	}
}

func examine(request Request, root string) Answer {
	answer := Answer{Format: Format, Now: time.Now(), Failures: make([]string, len(request.Servers))}
	var dials sync.WaitGroup
	for i, server := range request.Servers {
		dials.Go(func() {
			if err := reach(server); err != nil {
				answer.Failures[i] = err.Error()
			}
		})
	}
	for _, folder := range request.Folders {
		answer.Spaces = append(answer.Spaces, space(root, filepath.Join("/", folder)))
	}
	dials.Wait()
	return answer
}

func space(root, folder string) Space {
	var fs unix.Statfs_t
	err := unix.Statfs(filepath.Join(root, folder), &fs)
	if errors.Is(err, unix.ENOENT) && folder != "/" {
		return space(root, filepath.Dir(folder))
	} else if err != nil {
		return Space{Error: err.Error()}
	}
	return Space{Total: int64(fs.Blocks) * fs.Frsize, Available: int64(fs.Bavail) * fs.Frsize, ReadOnly: fs.Flags&unix.ST_RDONLY != 0}
}

func reach(server Server) (err error) {
	conn, err := net.DialTimeout("tcp", server.Address, reachTimeout)
	var dial *net.OpError
	if errors.As(err, &dial) {
		return dial.Err
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	if err := conn.SetDeadline(time.Now().Add(reachTimeout)); err != nil {
		return err
	}
	said := make([]byte, len(server.Greeting))
	if _, err := io.ReadFull(conn, said); err != nil {
		return errors.New("it takes the connection and says nothing")
	}
	if string(said) != server.Greeting {
		return errors.New("another program has its port")
	}
	return nil
}
