//go:build lab

package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
)

var operatorLabels = client.MatchingLabels{"app.kubernetes.io/name": v1alpha1.OperatorName}

func operatorLease() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: v1alpha1.OperatorName}}
}

// Operator starts or stops the operator, and waits for that.
func (w *World) Operator(running bool) {
	w.Helper()
	if running {
		w.ScaleOperator(2)
	} else {
		w.ScaleOperator(0)
	}
}

// ScaleOperator waits until the operator has that many pods, and a leader if it has any.
func (w *World) ScaleOperator(replicas int) {
	w.Helper()
	w.Kubectl("-n", v1alpha1.Namespace, "scale", "deploy/"+v1alpha1.OperatorName, "--replicas", strconv.Itoa(replicas))
	w.Await(func() error {
		var pods corev1.PodList
		err := w.Client.List(w.Ctx(), &pods, operatorLabels)
		if err == nil && len(pods.Items) != replicas {
			err = fmt.Errorf("the operator has %d pods", len(pods.Items))
		}
		return err
	})
	if replicas > 0 {
		w.OperatorPod()
	}
}

// NodeWithoutOperator returns a node that can fail without taking the leading operator along.
func (w *World) NodeWithoutOperator() string {
	w.Helper()
	if w.OperatorPod().Spec.NodeName == "node3" {
		return "node2"
	}
	return "node3"
}

// OperatorPod waits until the pod that holds the operator's lease is running.
func (w *World) OperatorPod() (pod corev1.Pod) {
	w.Helper()
	w.Await(func() error {
		lease := operatorLease()
		if err := w.Client.Get(w.Ctx(), client.ObjectKeyFromObject(lease), lease); err != nil {
			return err
		}
		for _, pod = range w.SystemPods(operatorLabels) {
			if holder := lease.Spec.HolderIdentity; holder != nil && strings.HasPrefix(*holder, pod.Name+"_") && pod.Status.ContainerStatuses[0].State.Running != nil {
				return nil
			}
		}
		return errors.New("no operator leads")
	})
	return pod
}

// OperatorLogs returns those of the leader and of the standby.
func (w *World) OperatorLogs() string {
	w.Helper()
	return w.Kubectl("-n", v1alpha1.Namespace, "logs", "--tail=-1", "-l", "app.kubernetes.io/name="+v1alpha1.OperatorName)
}

// CrashOperator kills the leading operator. It spares the test the kubelet's growing delay and the wait for the dead
// process's lease, by deleting the pod and the lease.
func (w *World) CrashOperator() {
	w.Helper()
	pod := w.OperatorPod()
	w.Kill(pod)
	w.Must(w.Client.Delete(w.Ctx(), &pod, client.GracePeriodSeconds(0)))
	w.Must(client.IgnoreNotFound(w.Client.Delete(w.Ctx(), operatorLease())))
}

// PlaceOperator puts the leader and the standby on two nodes.
func (w *World) PlaceOperator(leader, standby string) {
	w.Helper()
	elsewhere := fmt.Sprintf("%s notin (%s, %s)", corev1.LabelHostname, leader, standby)
	w.Kubectl("taint", "node", "-l", elsewhere, "placing:NoSchedule")
	defer w.Kubectl("taint", "node", "-l", elsewhere, "placing-")
	w.Await(func() error {
		pods := w.SystemPods(operatorLabels)
		for _, pod := range pods {
			if pod.Spec.NodeName != leader && pod.Spec.NodeName != standby {
				return cmp.Or(w.Client.Delete(w.Ctx(), &pod), errors.New("an operator is on "+pod.Spec.NodeName))
			}
		}
		if len(pods) != 2 {
			return fmt.Errorf("%d operators are running", len(pods))
		}
		if w.OperatorPod().Spec.NodeName != leader {
			w.CrashOperator()
			return errors.New("the operator leads on " + standby)
		}
		return nil
	})
}
