package sim

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"syscall"

	"keelson.dev/keelson/drivers/ceph/internal/sim/command"
	"keelson.dev/keelson/drivers/ceph/internal/sim/monitors"
)

// Errno is the error of a command that Ceph has refused. Like go-ceph's errors, it has ErrorCode.
type Errno syscall.Errno

func (e Errno) Error() string { return syscall.Errno(e).Error() }

// ErrorCode returns the negative error number.
func (e Errno) ErrorCode() int { return -int(e) }

// allCommands joins the tables of every part.
func (c *Cluster) allCommands() command.Table {
	all := command.Table{}
	for _, table := range []command.Table{
		c.monitors.Commands(), c.managers.Commands(), c.keys.Commands(), c.config.Commands(), c.files.Commands(), c.badCopies.Commands(),
		c.osdCommands(), c.crushCommands(), c.poolCommands(), c.groupCommands(), c.filesystemCommands(), c.healthCommands(),
	} {
		maps.Copy(all, table)
	}
	return all
}

// anyCommands is for asking about a command. Its handlers belong to a cluster that is never used.
var anyCommands = New(Options{}).commands

// Classify returns a request's prefix, and whether it can change something. A command that is not known can.
func Classify(request []byte) (prefix string, writes bool) {
	var head struct{ Prefix string }
	// A request that is not JSON has no prefix, and so is not known.
	_ = json.Unmarshal(request, &head)
	handler, known := anyCommands[head.Prefix]
	return head.Prefix, handler.Writes || !known
}

// Command has the arguments and results of librados' rados_mon_command. It never waits: where a real call would run
// out of time, it fails at once, with ErrNoQuorum if the monitors are silent and with ETIMEDOUT if the manager is.
func (c *Cluster) Command(request, input []byte) (out []byte, text string, err error) {
	defer c.look()()
	if !c.monitors.HasQuorum() {
		return nil, "", monitors.ErrNoQuorum
	}
	if out, ok := c.answers[string(request)]; ok {
		return bytes.Clone(out), "", nil
	}
	out, err = c.run(request, input)
	if refused := (*command.Refusal)(nil); errors.As(err, &refused) {
		return out, refused.Text, Errno(refused.Code)
	}
	return out, "", err
}

func (c *Cluster) run(request, input []byte) ([]byte, error) {
	a, err := command.Parse(request, input)
	if err != nil {
		return nil, err
	}
	prefix := a.Text("prefix")
	handler, known := c.commands[prefix]
	if !known {
		c.unknown = append(c.unknown, prefix)
		return nil, command.Refuse(syscall.EINVAL, "the command %q is not simulated", prefix)
	}
	for name := range strings.FieldsSeq(handler.Needs) {
		if !a.Has(name) {
			return nil, command.Refuse(syscall.EINVAL, "%s needs the argument %s", prefix, name)
		}
	}
	if handler.Manager && !c.managers.Answers(prefix) {
		return nil, command.Refuse(syscall.ETIMEDOUT, "")
	}
	if handler.Writes {
		c.writes++
		defer c.settle()
	}
	answer, err := handler.Run(a)
	out, isBytes := answer.([]byte)
	if !isBytes && answer != nil {
		// Answers are made of maps, slices and scalars, which always encode.
		out, _ = json.Marshal(answer)
	}
	// The status holds the age of the quorum, so it changes even when nothing happens.
	if err == nil && !handler.Writes && prefix != "status" {
		c.answers[string(request)] = bytes.Clone(out)
	}
	return out, err
}
