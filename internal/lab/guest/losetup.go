package guest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/lab/folder"
	"keelson.dev/keelson/internal/lab/loop"
)

// attachRequest is a call of losetup that attaches a file to any free device.
type attachRequest struct {
	file    string
	show    bool
	options loop.Options
}

// Losetup stands in for losetup, which cannot open a free device that has no entry. It
// attaches first and makes the entry after, when the device is the node's own. All other
// calls go to the real program.
func Losetup(args []string) error {
	request, ok := parseAttach(args)
	if !ok {
		cmd := exec.Command("/usr/sbin/losetup", args...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
		if err := cmd.Run(); err != nil {
			return err
		}
		return SyncDevices()
	}
	d, err := attachToFree(request)
	if err != nil {
		return err
	}
	if err := errors.Join(folder.WriteJSON(filepath.Join(attachedDir, d.Name()), d), SyncDevices()); err != nil {
		return err
	}
	if request.show {
		_, err = fmt.Println(d.Path())
	}
	return err
}

func parseAttach(args []string) (r attachRequest, ok bool) {
	flags := pflag.NewFlagSet("losetup", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	find := flags.BoolP("find", "f", false, "")
	direct := flags.String("direct-io", "off", "")
	flags.Lookup("direct-io").NoOptDefVal = "on"
	flags.BoolVar(&r.show, "show", false, "")
	flags.BoolVarP(&r.options.ReadOnly, "read-only", "r", false, "")
	flags.Uint64VarP(&r.options.Offset, "offset", "o", 0, "")
	flags.Uint64Var(&r.options.SizeLimit, "sizelimit", 0, "")
	flags.Uint32VarP(&r.options.SectorSize, "sector-size", "b", 0, "")
	if flags.Parse(args) != nil || !*find || flags.NArg() != 1 {
		return attachRequest{}, false
	}
	r.file, r.options.DirectIO = flags.Arg(0), *direct == "on"
	return r, true
}

// attachToFree tries again when another node takes the device first.
func attachToFree(r attachRequest) (d loop.Device, err error) {
	for range 100 {
		var number int
		if number, err = loop.Free(); err != nil {
			break
		}
		if d, err = loop.Attach(number, r.file, r.options); !errors.Is(err, unix.EBUSY) {
			break
		}
	}
	return d, err
}
