//go:build lab

package scenario

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

// TryApply applies manifests.
func (w *World) TryApply(format string, args ...any) error {
	cmd := w.kubectl("apply", "-f", "-")
	cmd.Stdin = strings.NewReader(fmt.Sprintf(format, args...))
	return Failure(Output(cmd))
}

// Apply is TryApply that must succeed.
func (w *World) Apply(format string, args ...any) {
	w.Helper()
	w.Must(w.TryApply(format, args...))
}

// ApplyFile applies one of the examples.
func (w *World) ApplyFile(name string) {
	w.Helper()
	w.Kubectl("apply", "-f", Path("examples", name))
}

// TryPut applies one of Keelson's objects, named as Kind/name, with a spec in YAML's flow style.
func (w *World) TryPut(object, spec string) error {
	kind, name, _ := strings.Cut(object, "/")
	return w.TryApply("apiVersion: keelson.dev/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}", kind, name, spec)
}

// Put is TryPut that must succeed.
func (w *World) Put(object, spec string) {
	w.Helper()
	w.Must(w.TryPut(object, spec))
}

// Patch merges YAML in flow style into an object's spec.
func (w *World) Patch(object, spec string) {
	w.Helper()
	patch, err := yaml.YAMLToJSON([]byte("spec: {" + spec + "}"))
	w.Must(err)
	w.Kubectl("patch", object, "--type", "merge", "-p", string(patch))
}

// Delete waits until the objects have gone. One whose last volume or Bucket is still on its way out is refused
// at first, so it asks again.
func (w *World) Delete(objects ...string) {
	w.Helper()
	args := append([]string{"delete", "--timeout", patience.String()}, objects...)
	again := slices.Concat(args, []string{"--ignore-not-found"})
	w.Await(func() error {
		_, err := w.TryKubectl(args...)
		if err != nil && !strings.Contains(err.Error(), "keelson-data-in-use") {
			w.Fatal(err)
		}
		args = again
		return err
	})
}

// Field returns one field of an object, by its JSONPath.
func (w *World) Field(object, path string) string {
	w.Helper()
	return w.Kubectl("get", object, "-o", "jsonpath={"+path+"}")
}

// FieldIs waits until a field has a value.
func (w *World) FieldIs(object, path, want string) {
	w.Helper()
	w.Await(func() error {
		got, err := w.TryKubectl("get", object, "-o", "jsonpath={"+path+"}")
		if err == nil && got != want {
			err = fmt.Errorf("%s of %s is %q, not %q", path, object, got, want)
		}
		return err
	})
}

// Check returns an error unless one of Keelson's objects has a condition for its present spec, whose
// reason or message has all the parts.
func (w *World) Check(object, condition string, want bool, parts ...string) error {
	kind, name, _ := strings.Cut(object, "/")
	empty, err := w.Client.Scheme().New(v1alpha1.GroupVersion.WithKind(kind))
	if err != nil {
		return err
	}
	obj := empty.(kit.Object)
	if err := w.Client.Get(w.Ctx(), client.ObjectKey{Namespace: w.Namespace, Name: name}, obj); err != nil {
		return err
	}
	c := kit.Condition(obj, condition)
	if c.ObservedGeneration != obj.GetGeneration() || kit.IsTrue(obj, condition) != want {
		return fmt.Errorf("%s of %s, at generation %d, is %+v", condition, object, obj.GetGeneration(), c)
	}
	return Holds(c.Reason+": "+c.Message, parts...)
}

// Is waits until Check passes.
func (w *World) Is(object, condition string, want bool, parts ...string) {
	w.Helper()
	w.Await(func() error { return w.Check(object, condition, want, parts...) })
}

// Ready waits until the objects can be used.
func (w *World) Ready(objects ...string) {
	w.Helper()
	for _, object := range objects {
		w.Is(object, v1alpha1.ConditionReady, true)
	}
}

// Settled waits until the objects can be used and all of their specs is in force.
func (w *World) Settled(objects ...string) {
	w.Helper()
	for _, object := range objects {
		w.Await(func() error {
			return errors.Join(w.Check(object, v1alpha1.ConditionReady, true),
				w.Check(object, v1alpha1.ConditionReconciling, false), w.Check(object, v1alpha1.ConditionStalled, false))
		})
	}
}

// Stalled waits until an object says that somebody has to act, and why.
func (w *World) Stalled(object string, parts ...string) {
	w.Helper()
	w.Is(object, v1alpha1.ConditionStalled, true, parts...)
}

// Told returns an error unless an Event on the named object has all the parts.
func (w *World) Told(name string, parts ...string) error {
	var events corev1.EventList
	if err := w.Client.List(w.Ctx(), &events, client.MatchingFields{"involvedObject.name": name}); err != nil {
		return err
	}
	var said []string
	for _, event := range events.Items {
		if event.Namespace != w.Namespace && event.InvolvedObject.Namespace != "" {
			continue
		}
		if said = append(said, event.Reason+": "+event.Message); Holds(said[len(said)-1], parts...) == nil {
			return nil
		}
	}
	return fmt.Errorf("no Event on %s has %q; they are: %q", name, parts, said)
}

// Daemons returns the running pods of one type of the cluster's daemons.
func (w *World) Daemons(daemonType string) []corev1.Pod {
	w.Helper()
	return w.SystemPods(client.MatchingLabels{v1alpha1.LabelCluster: w.Cluster, v1alpha1.LabelDaemon: daemonType})
}

// SystemPods returns running pods in Keelson's namespace, in the order of their names.
func (w *World) SystemPods(labels client.MatchingLabels) []corev1.Pod {
	w.Helper()
	var pods corev1.PodList
	w.Must(w.Client.List(w.Ctx(), &pods, client.InNamespace(v1alpha1.Namespace), labels))
	return slices.DeleteFunc(pods.Items, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil || p.Status.Phase != corev1.PodRunning })
}

// Kill ends the processes of a pod's containers as a crash would.
func (w *World) Kill(pod corev1.Pod) {
	w.Helper()
	w.Signal(pod, "KILL")
}

// Signal signals the processes of a pod's containers, which it finds by the containers' IDs.
func (w *World) Signal(pod corev1.Pod, signal string) {
	w.Helper()
	w.Must(w.TrySignal(pod, signal))
}

// TrySignal is Signal for processes that may have ended.
func (w *World) TrySignal(pod corev1.Pod, signal string) (err error) {
	for _, container := range pod.Status.ContainerStatuses {
		_, id, _ := strings.Cut(container.ContainerID, "://")
		err = errors.Join(err, Failure(w.Lab.Output(w.Ctx(), pod.Spec.NodeName, "ctr", "-n", "k8s.io", "tasks", "kill", "--all", "--signal", signal, id)))
	}
	return err
}
