package bridge

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
)

func record(words ...uint32) []byte {
	text, _ := binary.Append(nil, binary.BigEndian, append([]uint32{lastFragment | uint32(4*len(words))}, words...))
	return text
}

type writes [][]byte

func (w *writes) Write(p []byte) (int, error) {
	*w = append(*w, slices.Clone(p))
	return len(p), nil
}

func TestRecordsArriveWholeAndApart(t *testing.T) {
	small, empty, large := record(1, 2), record(), record(make([]uint32, 20000)...)
	var got writes
	_ = copyRecords(&got, bytes.NewReader(slices.Concat(small, empty, large, small)), nil)
	if want := (writes{small, empty, large[:64<<10], large[64<<10:], small}); !slices.EqualFunc(got, want, bytes.Equal) {
		t.Errorf("there were %d writes, which differ from the %d records and parts", len(got), len(want))
	}
}

func TestOnlyAnswersAboutABricksPortAreChanged(t *testing.T) {
	q := &portQueries{bridge: &Bridge{bricks: map[uint32]uint32{49152: 40000}}}
	for id, program := range map[uint32]uint32{1: portmapProgram, 2: dumpProgram, 3: portmapProgram} {
		q.noteCall(record(id, rpcCall, rpcVersion, program, 1, portByBrick)[4:])
	}
	for _, c := range []struct{ id, port, want uint32 }{{1, 49152, 40000}, {1, 49152, 49152}, {2, 49152, 49152}, {3, 0, 0}} {
		reply := record(c.id, rpcReply, 0, 0, 0, 0, 0, 0, 0, c.port)[4:]
		if q.editReply(reply); word(reply, 9) != c.want {
			t.Errorf("%+v: the port is %d", c, word(reply, 9))
		}
	}
}
