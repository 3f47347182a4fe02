package mover

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

func TestAnOrdinaryStartIsNoFault(t *testing.T) {
	// A pod's name says what its log holds.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/unreadable/") {
			w.WriteHeader(http.StatusBadGateway)
		} else if strings.Contains(r.URL.Path, "/busy/") {
			_, _ = io.WriteString(w, "7% restored\n")
		}
	}))
	defer server.Close()
	pods, err := corev1client.NewForConfig(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	unbound := corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{Reason: corev1.PodReasonUnschedulable, Message: "unbound claims"}}}
	waiting := func(reason, message string) corev1.PodStatus {
		state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
		return corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{State: state}}}
	}
	running := corev1.PodStatus{Phase: corev1.PodRunning}
	for _, c := range []struct {
		name     string
		age      time.Duration
		status   corev1.PodStatus
		want     string
		troubled bool
	}{
		{"silent", 0, unbound, "starting", false},
		{"silent", time.Hour, unbound, "waiting for a node: unbound claims", true},
		{"silent", 0, waiting("ContainerCreating", ""), "starting", false},
		{"silent", time.Hour, waiting("ContainerCreating", ""), "has not started", true},
		{"silent", 0, waiting("ErrImagePull", "no such image"), "no such image", true},
		{"silent", time.Hour, running, "in progress", false},
		{"busy", time.Hour, running, "7% restored", false},
		{"unreadable", 0, running, "in progress", false},
		{"unreadable", time.Hour, running, "its log cannot be read", true},
		{"silent", 0, corev1.PodStatus{Phase: corev1.PodFailed, Message: "It was evicted"}, "evicted", true},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: c.name, CreationTimestamp: metav1.NewTime(time.Now().Add(-c.age))}, Status: c.status}
		if got, troubled := (Runner{Pods: pods}).outputOf(t.Context(), pod); !strings.Contains(got, c.want) || troubled != c.troubled {
			t.Errorf("got %q, %t; want %q, %t", got, troubled, c.want, c.troubled)
		}
	}
}
