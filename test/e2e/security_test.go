//go:build lab

package e2e_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

var (
	keyInText = regexp.MustCompile(`A[QgI][A-Za-z0-9+/]{36,}={0,2}`)
	// A certificate is public, and parts of it look like Ceph's keys.
	certificate = regexp.MustCompile(`-----BEGIN CERTIFICATE-----[^-]*`)
)

// keysOf collects every key of Ceph's and of the gateways' that the Secrets hold.
func keysOf(w *scenario.World) map[string]string {
	var secrets corev1.SecretList
	w.Must(w.Client.List(w.Ctx(), &secrets))
	keys := map[string]string{}
	for _, secret := range secrets.Items {
		for name, value := range secret.Data {
			found := keyInText.FindAllString(certificate.ReplaceAllString(string(value), ""), -1)
			if slices.Contains([]string{"key", "AWS_SECRET_ACCESS_KEY", "ST_KEY", "tls.key"}, name) {
				found = append(found, string(value))
			}
			for _, key := range found {
				keys[key], keys[base64.StdEncoding.EncodeToString([]byte(key))] = secret.Name, secret.Name
			}
		}
	}
	return keys
}

// leaks names the places that hold a key.
func leaks(w *scenario.World, keys map[string]string) (found []string) {
	places := map[string]string{"objects": w.Kubectl("get", "keelson,events,pods,deployments,daemonsets,pv,volumeattachments,storageclasses,configmaps", "-A", "-o", "json")}
	for _, node := range []string{"node1", "node2", "node3"} {
		places["arguments on "+node] = w.On(node, "cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ 2>/dev/null || true")
		places["logs on "+node] = w.On(node, "find /var/log /run/keelson -xdev -type f -name '*.log*' -exec cat {} + 2>/dev/null || true")
	}
	for place, text := range places {
		for key, secret := range keys {
			if i := strings.Index(text, key); i >= 0 {
				found = append(found, fmt.Sprintf("a key of %s is in %s, after %q", secret, place, text[max(i-200, 0):i]))
			}
		}
	}
	return found
}

func TestSecretsAndPrivilege(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 3, Disks: 1})
	for _, workload := range []string{"deploy/" + v1alpha1.OperatorName, "ds/" + v1alpha1.AgentName} {
		w.Kubectl("-n", v1alpha1.Namespace, "patch", workload, "--type", "json", "-p", `[{"op": "add", "path": "/spec/template/spec/containers/0/command/-", "value": "-v=99"}]`)
		w.Kubectl("-n", v1alpha1.Namespace, "rollout", "status", workload)
	}
	newEstate(w)
	keys := keysOf(w)

	w.Step("no key is shown, whatever goes wrong", func(w *scenario.World) {
		// Only the first has the form of a key.
		const marker, damaged = "AQBtYXJrZXIAABAAbWFya2VybWFya2VybWFyaw==", "AQBtYXJrZXJtYXJrZXJtYXJrZXJtYXJrZXJtYXJrZXI="
		w.Patch("ClientKey/key", "rotation: 1")
		w.Patch("Bucket/photos", "rotation: 1")
		w.Kubectl("-n", v1alpha1.Namespace, "create", "secret", "generic", "tls", "--from-literal=tls.crt=x", "--from-literal=tls.key="+marker)
		w.Patch("ObjectStore/s3", "securePort: 443, tls: {secretName: tls}")
		w.Stalled("ObjectStore/s3", "CertificateInvalid")
		w.Pod("block", "node1", "block")
		w.Kubectl("annotate", "Pool/fast", "Filesystem/shared", v1alpha1.AnnotationPaused+"=true")
		w.Claim("other", "fast", "32Mi")
		for key, says := range map[string]string{marker: "on node node2", damaged: "is damaged"} {
			for _, name := range []string{"pool.fast", "filesystem.shared"} {
				w.Kubectl("-n", v1alpha1.Namespace, "patch", "secret", name, "-p", `{"stringData":{"key":"`+key+`"}}`)
			}
			for _, claim := range []string{"other", "files"} {
				pod := fmt.Sprint(claim, len(key))
				w.Launch(pod, "node2", claim)
				w.Await(func() error { return w.Told(pod, "FailedMount", says) })
				maps.Copy(keys, keysOf(w))
				scenario.Equal(w, "leaks", strings.Join(leaks(w, keys), "\n"), "")
				w.Delete("pod/" + pod)
			}
		}
		w.Kubectl("-n", v1alpha1.Namespace, "patch", "secret", "main.identity", "-p", `{"stringData":{"identity.json":"{\"state\": `+marker+`"}}`)
		w.Stalled(cluster, "IdentityUnreadable")
		w.Delete("-n", v1alpha1.Namespace, "secret/main.identity")
		w.Ready(cluster)
		w.Kubectl("annotate", "Pool/fast", "Filesystem/shared", v1alpha1.AnnotationPaused+"-")
		w.Logf("looking for %d forms of keys", len(keys))
		scenario.Equal(w, "leaks", strings.Join(leaks(w, keys), "\n"), "")

		w.Kubectl("create", "configmap", "leak", "--from-literal=key="+marker)
		found := leaks(w, keys)
		scenario.Equal(w, fmt.Sprintf("leaks found where one was planted, in %q", found), len(found), 1)
	})
	w.Step("only pods that need a device or a mount are privileged", func(w *scenario.World) {
		for _, pod := range w.SystemPods(nil) {
			needs := pod.Labels[v1alpha1.LabelDaemon] == "osd" || strings.HasPrefix(pod.Name, v1alpha1.AgentName)
			privileged := pod.Spec.Containers[0].SecurityContext.Privileged
			scenario.Equal(w, pod.Name+" is privileged", privileged != nil && *privileged, needs)
			if pod.Labels[v1alpha1.LabelDaemon] != "" {
				scenario.Equal(w, pod.Name+" has a token", *pod.Spec.AutomountServiceAccountToken, false)
			}
		}
	})
	w.Step("a tenant reaches nothing but its own", func(w *scenario.World) {
		theirs := w.OpenBucket("photos")
		w.Namespace = "tenant"
		w.Kubectl("create", "namespace", "tenant")
		w.Kubectl("create", "role", "tenant", "--verb=*", "--resource=buckets.keelson.dev,persistentvolumeclaims")
		w.Kubectl("create", "rolebinding", "tenant", "--role=tenant", "--user=tenant")
		apply := func(manifest string) error {
			cmd := w.Command(must(w.Lab.Kubectl()), "--as=tenant", "-n", "tenant", "create", "-f", "-")
			cmd.Stdin = strings.NewReader("apiVersion: keelson.dev/v1alpha1\n" + manifest)
			return scenario.Failure(scenario.Output(cmd))
		}
		w.Await(func() error { return apply("kind: Bucket\nmetadata: {name: photos}\nspec: {store: s3}") })
		w.Must(apply("kind: Bucket\nmetadata: {name: theft}\nspec: {store: s3, deletionPolicy: Delete, bucketName: " + *theirs.Name + "}"))
		w.Stalled("Bucket/theft", "belongs to somebody else")
		w.Delete("Bucket/theft")
		w.Refused(apply("kind: ClientKey\nmetadata: {name: mine}\nspec: {cluster: main, pools: [fast], secret: {namespace: tenant, name: key}}"), "forbidden")
		own := w.OpenBucket("photos")
		own.Name = theirs.Name
		w.Refused(own.Has("key", "value"), "AccessDenied")
		w.Refused(own.Put("key", "other"), "AccessDenied")
		w.Must(theirs.Has("key", "value"))

		// A claim can name a source in its own namespace only, so a namesake of another tenant's claim is not found.
		w.Claim("copy", "fast", "1Gi", scenario.FromClaim("block"))
		w.Await(func() error { return w.Told("copy", "ProvisioningFailed", `"block" not found`) })
		// Naming the other tenant's volume outright does not bind it.
		volume := w.Kubectl("-n", "default", "get", "pvc/block", "-o", "jsonpath={.spec.volumeName}")
		w.Claim("thief", "fast", "1Mi", func(c *corev1.PersistentVolumeClaimSpec) { c.VolumeName = volume })
		w.Await(func() error { return w.Told("thief", "FailedBinding", "already bound to a different claim") })
		// The same request for a copy works where the source is the tenant's own.
		w.Claim("block", "fast", "64Mi")
		w.Pod("copy", "node3", "copy")
		scenario.Equal(w, "the copy has the other tenant's file", strings.Contains(w.In("copy", "ls /data"), "file"), false)
	})
	w.Step("an agent cannot change another node's objects, nor the operator a sound node or pod", func(w *scenario.World) {
		agent := w.SystemPods(client.MatchingLabels{"app.kubernetes.io/name": v1alpha1.AgentName})[0]
		other := map[bool]string{true: "node2", false: "node1"}[agent.Spec.NodeName == "node1"]
		as := func(name string, bound ...string) client.Client {
			config := rest.AnonymousClientConfig(w.Config)
			config.BearerToken = w.Kubectl(append([]string{"-n", v1alpha1.Namespace, "create", "token", name}, bound...)...)
			return must(client.New(config, client.Options{Scheme: w.Client.Scheme()}))
		}
		named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
		patch := func(text string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(text)) }
		api, kernel := as(v1alpha1.AgentName, "--bound-object-kind=Pod", "--bound-object-name="+agent.Name), patch(`{"status":{"kernel":"0"}}`)
		disk := &v1alpha1.Disk{ObjectMeta: named(w.Field("storagenode/main."+other, ".status.devices[0].disk"))}
		w.Must(api.Status().Patch(w.Ctx(), &v1alpha1.NodeAgent{ObjectMeta: named(agent.Spec.NodeName)}, kernel))
		w.Refused(api.Status().Patch(w.Ctx(), &v1alpha1.NodeAgent{ObjectMeta: named(other)}, kernel), "only its own node's NodeAgent")
		w.Refused(api.Patch(w.Ctx(), disk, patch(`{"spec":{"wipe":"x"}}`)), "only its own node's Disks")
		w.Refused(api.Delete(w.Ctx(), disk), "only its own node's Disks")
		w.Refused(api.Patch(w.Ctx(), &v1alpha1.StorageNode{ObjectMeta: named("main." + other)}, patch(`{"spec":{"eraseState":true}}`)), "forbidden")
		w.Refused(api.Get(w.Ctx(), client.ObjectKey{Namespace: v1alpha1.Namespace, Name: "main.identity"}, &corev1.Secret{}), "forbidden")

		api = as(v1alpha1.OperatorName)
		w.Launch("plain", "node1", "none", func(p *corev1.PodSpec) { p.Volumes, p.Containers[0].VolumeMounts = nil, nil })
		w.Refused(api.Delete(w.Ctx(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "plain"}}), "that have a claim")
		for _, change := range []string{
			`{"spec":{"unschedulable":true}}`, `{"metadata":{"labels":{"a":"b"}}}`,
			`{"spec":{"taints":[{"key":"other","effect":"NoSchedule"}]}}`, `{"spec":{"taints":[{"key":"keelson.dev/silent","effect":"NoExecute"}]}}`,
		} {
			w.Refused(api.Patch(w.Ctx(), &corev1.Node{ObjectMeta: named("node1")}, patch(change)), "only its own taint")
		}
		w.Refused(api.Status().Patch(w.Ctx(), &corev1.Node{ObjectMeta: named("node1")}, patch(`{"status":{"volumesInUse":null}}`)), "has stopped answering")
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
