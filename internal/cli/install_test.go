//go:build apiserver

package cli_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/apitest"
)

func TestInstall(t *testing.T) {
	server := apitest.StartEmpty(t)
	t.Setenv("KUBECONFIG", server.Kubeconfig(t))
	for _, line := range []string{"status", "disks", "disk wipe a --yes", "ceph main -- status"} {
		run(t, nil, strings.Fields(line)...).fails("Keelson is not installed")
	}

	operator := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: v1alpha1.OperatorName}}
	for _, image := range []string{"example.com/keelson:1", "example.com/keelson:2"} {
		run(t, nil, "install", "--wait=false", "--image", image).prints("Keelson is installed")
		server.Refresh(t, operator)
		if got := operator.Spec.Template.Spec.Containers[0].Image; got != image {
			t.Errorf("the operator runs %s, want %s", got, image)
		}
	}
	run(t, nil, "status").prints("The operator is not running", "no StorageCluster yet")
	run(t, nil, "install", "--timeout", "3s").fails("installed, but not yet running")
}
