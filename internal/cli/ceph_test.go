//go:build apiserver

package cli_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/apitest"
)

const exitThree = `{"status":"Failure","reason":"NonZeroExitCode","details":{"causes":[{"reason":"ExitCode","message":"3"}]}}`

// echoKubelet answers an exec of ceph with its path, arguments and input, and the exit code 3.
func echoKubelet(t *testing.T) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		if _, err := httpstream.Handshake(req, w, []string{remotecommand.StreamProtocolV4Name}); err != nil {
			t.Error(err)
			return
		}
		opened := make(chan httpstream.Stream, 4)
		conn := spdy.NewResponseUpgrader().UpgradeResponse(w, req, func(s httpstream.Stream, replied <-chan struct{}) error {
			go func() { <-replied; opened <- s }()
			return nil
		})
		query := req.URL.Query()
		streams := map[string]httpstream.Stream{}
		for range 1 + strings.Count(query.Get("input")+query.Get("output")+query.Get("error"), "1") {
			s := <-opened
			streams[s.Headers().Get(corev1.StreamType)] = s
		}
		var errs []error
		say := func(stream, text string) {
			_, err := io.WriteString(streams[stream], text)
			errs = append(errs, err)
		}
		if query.Get("command") == "ceph" {
			say("stdout", fmt.Sprintf("%s %q ", req.URL.Path, query["command"]))
			if stdin := streams["stdin"]; stdin != nil {
				_, err := io.Copy(streams["stdout"], stdin)
				errs = append(errs, err)
			}
			say("stderr", "complaint")
			say("error", exitThree)
		} else {
			say("error", `{"status":"Success"}`)
		}
		for _, s := range streams {
			// The client may hang up as soon as it has the exit code.
			_ = s.Close()
		}
		if err := errors.Join(errs...); err != nil {
			t.Error(err)
		}
		<-conn.CloseChan()
	}
}

// addMonitor makes a node, with a kubelet on loopback, and a running monitor on it. Both get the name.
func addMonitor(t *testing.T, server *apitest.Server, name, cluster string, ready corev1.ConditionStatus, kubelet http.HandlerFunc) {
	listener := httptest.NewTLSServer(kubelet)
	t.Cleanup(listener.Close)
	address := listener.Listener.Addr().(*net.TCPAddr)
	server.Create(t, &corev1.Node{ObjectMeta: named(name), Status: corev1.NodeStatus{
		Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.IP.String()}},
		DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(address.Port)}},
		Conditions:      []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}},
	}})
	pod := &corev1.Pod{
		ObjectMeta: inNamespace(t, server, name),
		Spec:       corev1.PodSpec{NodeName: name, Containers: []corev1.Container{{Name: "mon", Image: "ceph"}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, QOSClass: corev1.PodQOSBestEffort, ContainerStatuses: []corev1.ContainerStatus{
			{Name: "mon", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
		}},
	}
	pod.Labels = map[string]string{v1alpha1.LabelCluster: cluster, v1alpha1.LabelDaemon: "mon"}
	server.Create(t, pod)
}

func TestCeph(t *testing.T) {
	server := connect(t)
	args := []string{"ceph", "main", "--", "config-key", "set", "a b; $c", "-i", "-"}
	run(t, nil, args...).fails(`no StorageCluster "main"`)

	server.Create(t, newCluster("main"))
	unused := func(_ http.ResponseWriter, req *http.Request) { t.Errorf("%s was tried", req.URL) }
	addMonitor(t, server, "a", "other", corev1.ConditionTrue, unused)
	addMonitor(t, server, "b", "main", corev1.ConditionUnknown, unused)
	run(t, nil, args...).fails("no Ceph monitor running on a Ready node")

	addMonitor(t, server, "c", "main", corev1.ConditionTrue, func(w http.ResponseWriter, req *http.Request) {
		if slices.Contains(req.URL.Query()["command"], "ceph") {
			t.Error("the user's command went to a monitor that had not answered")
		}
		http.Error(w, "container not found", http.StatusNotFound)
	})
	run(t, nil, args...).fails("container not found")

	addMonitor(t, server, "d", "main", corev1.ConditionTrue, echoKubelet(t))
	const echo = `/exec/keelson-system/d/mon ["ceph" "--connect-timeout=15" "config-key" "set" "a b; $c" "-i" "-"] `
	if got := run(t, strings.NewReader("piped\x00"), args...); got != (result{t, echo + "piped\x00", "complaint", 3}) {
		t.Errorf("with a pipe: %q, %q, exit code %d", got.out, got.err, got.code)
	}
	_, terminal := newTerminal(t)
	if got := run(t, terminal, args...); got.out != echo {
		t.Errorf("with a terminal: %q, %q", got.out, got.err)
	}
}

func TestCephPassesOverASilentNode(t *testing.T) {
	server := connect(t)
	release := make(chan struct{})
	defer close(release)
	addMonitor(t, server, "a", "main", corev1.ConditionTrue, func(http.ResponseWriter, *http.Request) { <-release })
	addMonitor(t, server, "b", "main", corev1.ConditionTrue, echoKubelet(t))
	if got := run(t, nil, "ceph", "main", "--", "status"); !strings.HasPrefix(got.out, "/exec/keelson-system/b/mon") {
		t.Errorf("got %q, %q", got.out, got.err)
	}
}
