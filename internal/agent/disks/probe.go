package disks

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/driver/blockdev"
)

// finding is what reading a device showed.
type finding struct {
	// of is the device as it was listed then.
	of  blockdev.Device
	err error
	// label outlasts a failure to read, since a disk that stops answering has not changed hands.
	label     *blockdev.Label
	signature *blockdev.Signature
	busy      bool
	// survey is nil for a device that is in use: it costs megabytes, and could change nothing.
	survey *survey
}

// findings are keyed by kernel name.
type findings map[string]finding

// about returns the finding for d, unless it is of earlier media under the same name or is an error
// that a change of size caused.
func (f findings) about(d device) (finding, bool) {
	found, ok := f[d.Name]
	if !ok || !sameMedia(found.of, d.Device) || found.err != nil && found.of.Size != d.Size {
		return finding{}, false
	}
	return found, true
}

func sameMedia(a, b blockdev.Device) bool {
	return a.Number == b.Number && a.Sequence == b.Sequence && a.Start == b.Start && a.WWID == b.WWID && a.BackingFile == b.BackingFile
}

// probe reads a group's devices. It reuses a survey from before only while a neighbour is in use,
// whose writes say nothing about the surveyed device.
func (p *Publisher) probe(g group, clusters storageNodes, before findings) findings {
	now := findings{}
	for _, d := range g.devices {
		f := finding{of: d.Device}
		f.err = reading(d, func(r *blockdev.Reader) (err error) {
			if f.label, err = p.identify(r, d); err == nil && f.label == nil {
				f.signature, err = blockdev.ReadSignature(r, r.Size())
			}
			return err
		})
		if old, ok := before[d.Name]; ok && f.err != nil && sameMedia(old.of, d.Device) {
			f.label = old.label
		}
		now[d.Name] = f
	}

	state := scene{g, now, clusters}
	idle := func(d device) bool { return now[d.Name].err == nil && state.obstacle(d) == nil }
	for _, d := range g.devices {
		// Never one of Keelson's own: its daemon could fail to open it in that instant.
		if f := now[d.Name]; idle(d) {
			f.busy, f.err = d.Busy()
			now[d.Name] = f
		}
	}
	shared := slices.ContainsFunc(g.devices, func(d device) bool { return !idle(d) })
	for _, d := range g.devices {
		if !idle(d) {
			continue
		}
		f := now[d.Name]
		if old, _ := before.about(d); shared && old.survey != nil && old.of.Written == d.Written &&
			old.of.Size == d.Size && time.Since(old.survey.at) < p.pace.refresh {
			f.survey = old.survey
		} else {
			f.err = reading(d, func(r *blockdev.Reader) (err error) {
				f.survey, err = takeSurvey(r, d)
				return err
			})
		}
		now[d.Name] = f
	}
	return now
}

func reading(d device, read func(*blockdev.Reader) error) error {
	r, err := d.Open()
	if err != nil {
		return err
	}
	return errors.Join(read(r), r.Close())
}

// identify does not take a partition's label for a spare copy of its disk's.
func (p *Publisher) identify(r *blockdev.Reader, d device) (*blockdev.Label, error) {
	label, err := blockdev.Identify(r, r.Size(), p.Identifiers...)
	if label == nil || len(d.Partitions) == 0 {
		return label, err
	}
	if first, err := p.identifyPart(r, blockdev.Region{Size: blockdev.ClaimSize}); first != nil || err != nil {
		return first, err
	}
	for _, part := range d.Partitions {
		inner, err := p.identifyPart(r, part.Region)
		if err != nil || part.Offset > 0 && inner != nil && inner.DeviceID == label.DeviceID {
			return nil, err
		}
	}
	return label, nil
}

func (p *Publisher) identifyPart(r *blockdev.Reader, part blockdev.Region) (*blockdev.Label, error) {
	size := min(part.Size, r.Size()-part.Offset)
	return blockdev.Identify(io.NewSectionReader(r, part.Offset, size), size, p.Identifiers...)
}

func labelsOf(groups []group, found findings) []blockdev.Label {
	var labels []blockdev.Label
	for _, g := range groups {
		for _, d := range g.devices {
			f, _ := found.about(d)
			if f.label == nil {
				continue
			}
			// A database has the ID of its data device, but may not name the cluster.
			switch i := slices.IndexFunc(labels, func(l blockdev.Label) bool { return l.DeviceID == f.label.DeviceID }); {
			case i < 0:
				labels = append(labels, *f.label)
			case labels[i].ClusterID == "" || (f.label.Role == blockdev.Data && f.label.ClusterID != ""):
				labels[i] = *f.label
			}
		}
	}
	slices.SortFunc(labels, func(a, b blockdev.Label) int { return strings.Compare(a.DeviceID, b.DeviceID) })
	return labels
}

const chunkSize = 512 << 10

// survey is the result of the blank test.
type survey struct {
	at time.Time
	// blank means zeros in every region, and no partition that the kernel knows.
	blank bool
	// firstData is the offset of the first byte found that is not zero.
	firstData   int64
	fingerprint string
	// partitions are the kernel's and the table's; regions are what was read, and what a wipe zeroes.
	partitions, regions []blockdev.Region
}

func takeSurvey(r *blockdev.Reader, d device) (*survey, error) {
	partitions, err := blockdev.ReadTable(r, r.Size(), r.SectorSize())
	if err != nil {
		return nil, err
	}
	for _, part := range d.Partitions {
		partitions = append(partitions, part.Region)
	}
	s := &survey{at: time.Now(), firstData: -1, partitions: partitions, regions: blockdev.Regions(r.Size(), partitions...)}

	// The hardware's identity is included, so that a request for one disk does nothing to its clone.
	sum := sha256.New()
	sum.Write(fmt.Appendf(nil, "%q %q %d %d %v", d.WWID, d.Serial, d.Start, r.Size(), s.regions))
	buffer, zeros := make([]byte, chunkSize), make([]byte, chunkSize)
	for _, chunk := range chunks(s.regions) {
		data := buffer[:chunk.Size]
		if n, err := r.ReadAt(data, chunk.Offset); n < len(data) {
			return nil, err
		}
		sum.Write(data)
		if s.firstData < 0 && !bytes.Equal(data, zeros[:len(data)]) {
			s.firstData = chunk.End() - int64(len(bytes.TrimLeft(data, "\x00")))
		}
	}
	s.blank = s.firstData < 0 && len(d.Partitions) == 0
	s.fingerprint = hex.EncodeToString(sum.Sum(nil)[:16])
	return s, nil
}

func chunks(regions []blockdev.Region) []blockdev.Region {
	var all []blockdev.Region
	for _, r := range regions {
		for offset := r.Offset; offset < r.End(); offset += chunkSize {
			all = append(all, blockdev.Region{Offset: offset, Size: min(chunkSize, r.End()-offset)})
		}
	}
	return all
}
