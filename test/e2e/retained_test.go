//go:build lab

package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/test/scenario"
)

func TestKeysAreRevokedAfterAnOutage(t *testing.T) {
	w := scenario.Quickstart(t)
	defer w.Spoil()
	w.Put("Pool/old", "cluster: main")
	w.Put("ObjectStore/old", "cluster: main, instances: 1")
	w.Settled("Pool/old", "ObjectStore/old")
	keys := []string{"client.keelson.pool.old", "client.rgw.old"}
	w.CephSays("auth ls", keys...)

	monitors := w.Daemons("mon")
	for _, pod := range monitors {
		w.Signal(pod, "STOP")
	}
	w.Is(cluster, v1alpha1.ConditionReady, false, "Ceph cannot be reached")
	w.Delete("Pool/old", "ObjectStore/old")
	for _, pod := range monitors {
		w.Signal(pod, "CONT")
	}

	w.FieldIs(cluster, ".status.retained.items[*].kind", "ObjectStore Pool")
	w.Await(func() error {
		listed, err := w.TryCeph("auth ls")
		for _, key := range keys {
			if strings.Contains(listed, key) {
				return fmt.Errorf("%s is still valid", key)
			}
		}
		return err
	})
	w.CephSays("auth ls", "client.keelson.pool.fast")
	w.Must(scenario.Holds(w.Keelson("status"), "RETAINED DATA", "pool/old", "objectstore/old"))
}
