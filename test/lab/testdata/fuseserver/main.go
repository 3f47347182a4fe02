// Command fuseserver serves one folder at another, as the agent's volume servers serve an
// image. The lab's test puts it in Keelson's image.
package main

import (
	"log"
	"os"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: fuseserver FOLDER MOUNTPOINT")
	}
	root, err := fs.NewLoopbackRoot(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	// With passthrough, the kernel would do the I/O without this process.
	options := fuse.MountOptions{DirectMountStrict: true, DisabledCapabilities: fuse.CAP_PASSTHROUGH}
	server, err := fs.Mount(os.Args[2], root, &fs.Options{MountOptions: options})
	if err != nil {
		log.Fatal(err)
	}
	server.Wait()
}
