package ceph

import (
	"slices"
	"strings"
	"testing"
)

func TestGatewaysAnswerWithoutDelay(t *testing.T) {
	for _, secure := range []bool{false, true} {
		// radosgw takes any other value, "true" too, for off.
		options := strings.Fields(frontend(secure))
		if !slices.Contains(options, "tcp_nodelay=1") || slices.Contains(options, "ssl_port=443") != secure {
			t.Errorf("secure %v: got %q", secure, options)
		}
	}
}
