//go:build apiserver

package operator_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph"
	"keelson.dev/keelson/internal/apitest"
	"keelson.dev/keelson/kit"
	"keelson.dev/keelson/operator"
)

// start runs an operator from a kubeconfig's credentials until stop is called.
func start(t *testing.T, server *apitest.Server) (writes *apitest.Writes, health string, stop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		err = listener.Close()
	}
	if err != nil {
		t.Fatal(err)
	}
	config, writes := apitest.RecordWrites(server.Config)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() {
		ended <- operator.Run(ctx, operator.Config{Kubernetes: config, HealthAddress: listener.Addr().String()}, ceph.Driver{})
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Errorf("the operator ended with: %v", err)
		}
	})
	t.Cleanup(stop)
	return writes, "http://" + listener.Addr().String() + "/healthz", stop
}

func healthy(address string) func() error {
	return func() error {
		response, err := http.Get(address)
		if err != nil {
			return err
		}
		if response.StatusCode != http.StatusOK {
			err = errors.New(response.Status)
		}
		return errors.Join(err, response.Body.Close())
	}
}

func TestOneOperatorWorksAtATime(t *testing.T) {
	server := apitest.StartEmpty(t)
	apply := func(name, driverName, want string) {
		t.Helper()
		cluster := &v1alpha1.StorageCluster{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.StorageClusterSpec{Driver: driverName, Image: "image"}}
		apitest.Eventually(t, func() error { return server.Client.Create(t.Context(), cluster) })
		apitest.Eventually(t, func() error {
			server.Refresh(t, cluster)
			if said := kit.Condition(cluster, v1alpha1.ConditionReady).Message; !strings.Contains(said, want) {
				return fmt.Errorf("%s says %q", name, said)
			}
			return nil
		})
	}
	_, health, stopFirst := start(t, server)
	apitest.Eventually(t, healthy(health))
	apply("first", "zfs", `no driver "zfs"; it has: ceph`)

	writes, health, _ := start(t, server)
	apitest.Eventually(t, healthy(health))
	apply("second", "ceph", "No node can run a monitor")
	for _, write := range writes.Take() {
		if strings.Contains(write, "storageclusters/") {
			t.Errorf("the operator that does not lead wrote: %s", write)
		}
	}

	stopFirst()
	if err := server.Client.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "silent"}}); err != nil {
		t.Fatal(err)
	}
	apply("third", "ceph", "Waiting to hear from silent")
}
