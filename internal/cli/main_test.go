//go:build apiserver

package cli_test

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/apitest"
)

func TestMain(m *testing.M) { apitest.Main(m) }

// connect points KUBECONFIG at the shared server.
func connect(t *testing.T) *apitest.Server {
	server := apitest.Shared(t)
	t.Setenv("KUBECONFIG", server.Kubeconfig(t))
	return server
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func inNamespace(t *testing.T, server *apitest.Server, name string) metav1.ObjectMeta {
	// With no controller to empty it, a namespace cannot be deleted, so the tests share this one.
	must(t, client.IgnoreAlreadyExists(server.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: named(v1alpha1.Namespace)})))
	return metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: name}
}

// newTerminal returns the two ends of a pseudo-terminal.
func newTerminal(t *testing.T) (person, program *os.File) {
	person, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { must(t, person.Close()) })
	must(t, unix.IoctlSetPointerInt(int(person.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(person.Fd()), unix.TIOCGPTN)
	must(t, err)
	program, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { must(t, program.Close()) })
	return person, program
}
