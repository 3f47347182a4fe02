package image

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// busybox takes its one program from the nodes' root, which saves a run of mmdebstrap.
// It is also every pod's sandbox, so by default it sleeps.
func (b Builder) busybox(ctx context.Context, nodeRoot string) (contents, error) {
	program := filepath.Join(nodeRoot, "usr/bin/busybox")
	l, err := b.cachedLayer(ctx, key("busybox", nodeRecipe.key()), func(dir string) error {
		applets, err := exec.CommandContext(ctx, program, "--list").Output()
		if err != nil {
			return fmt.Errorf("list busybox's applets: %w", err)
		}
		return writeTar(filepath.Join(dir, layerFile), func(archive *tar.Writer) error {
			err := errors.Join(
				addFolders(archive, 0o755, "bin", "etc", "root"),
				addFolders(archive, 0o1777, "tmp"),
				addBytes(archive, "etc/passwd", []byte("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")),
				addBytes(archive, "etc/group", []byte("root:x:0:\nnogroup:x:65534:\n")),
				addFile(archive, "bin/busybox", program, 0o755),
			)
			for applet := range strings.FieldsSeq(string(applets)) {
				if err == nil && applet != "busybox" {
					err = archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox", Mode: 0o777})
				}
			}
			return err
		})
	})
	return contents{name: Busybox, layers: []layer{l}, cmd: []string{"/bin/sleep", "2147483647"}}, err
}
