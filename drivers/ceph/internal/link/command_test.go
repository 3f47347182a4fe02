package link

import (
	"strings"
	"testing"
)

func TestEncoding(t *testing.T) {
	for want, command := range map[string]Command{
		`"weight":1.000000`:  {Weight: new(Float(1))},
		`"weight":0.000000`:  {Weight: new(Float(0))},
		`"expire":60.000000`: {Expire: 60},
		`"value":""`:         {Value: new("")},
		`"id":0`:             {ID: new(0)},
		`"who":["node1"]`:    {Members: []string{"node1"}},
		`"who":"osd"`:        {Who: "osd", Input: []byte("secret")},
	} {
		request, err := command.send(func(request, _ []byte) ([]byte, string, error) { return request, "", nil })
		if err != nil || !strings.Contains(string(request), want) || strings.Contains(string(request), "secret") {
			t.Errorf("got %s (%v), want %s in it", request, err, want)
		}
	}
}
