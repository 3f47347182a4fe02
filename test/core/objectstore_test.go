//go:build lab

package core_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/test/scenario"
)

func TestBuckets(t *testing.T) {
	w := scenario.Quickstart(t)
	const store = "ObjectStore/s3"
	w.ApplyFile("objectstore.yaml")
	photos := w.OpenBucket("photos")
	w.Must(errors.Join(photos.Put("cat", "meow"), photos.Has("cat", "meow")))
	w.Healthy()

	w.Step("a pod gets all that it needs from the Secret", func(w *scenario.World) {
		w.Launch("app", "node2", "", func(p *corev1.PodSpec) {
			p.Volumes, p.Containers[0].VolumeMounts = nil, nil
			p.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "photos"}}}}
		})
		signed, err := s3.NewPresignClient(photos.Client).PresignGetObject(w.Ctx(), &s3.GetObjectInput{Bucket: photos.Name, Key: new("cat")})
		w.Must(err)
		_, query, _ := strings.Cut(signed.URL, "?")
		w.Running("app")
		scenario.Equal(w, "the object", w.In("app", `wget -qO- "$AWS_ENDPOINT_URL/$BUCKET_NAME/cat?`+query+`"`), "meow")
	})
	other := *w
	other.Namespace += "-other"
	w.Kubectl("create", "namespace", other.Namespace)
	w.Put("Bucket/named", "store: s3, bucketName: wanted")
	named := w.OpenBucket("named")
	w.Must(named.Put("note", "mine"))

	w.Step("one Bucket's keys open no other bucket and create none", func(w *scenario.World) {
		intruder := photos
		intruder.Name = named.Name
		w.Refused(scenario.Failure(intruder.Get("note")), "AccessDenied")
		w.Refused(intruder.Put("note", "theirs"), "AccessDenied")
		_, err := photos.CreateBucket(w.Ctx(), &s3.CreateBucketInput{Bucket: new("extra")})
		w.Refused(err, "AccessDenied")
	})
	w.Step("the second to ask for a name gets a conflict, and deleting it changes nothing", func(w *scenario.World) {
		other.T = w.T
		other.Put("Bucket/named", "store: s3, bucketName: wanted, deletionPolicy: Delete")
		other.Stalled("Bucket/named", "NameTaken")
		other.Delete("Bucket/named")
		w.Must(named.Has("note", "mine"))
	})
	w.Step("Retain keeps the objects for the same namespace and name", func(w *scenario.World) {
		named.Publish()
		w.Must(named.Anonymous().Has("note", "mine"))
		w.Delete("Bucket/named")
		w.Refused(scenario.Failure(named.Get("note")), "InvalidAccessKeyId")
		w.Refused(scenario.Failure(named.Anonymous().Get("note")), "403")
		w.FieldIs(store, ".status.retained.items[*].bucketName", "wanted")
		w.Put("Bucket/renamed", "store: s3, bucketName: wanted")
		w.Stalled("Bucket/renamed", "NameTaken")
		w.Delete("Bucket/renamed")
		w.Put("Bucket/named", "store: s3, bucketName: wanted, deletionPolicy: Delete")
		w.Must(w.OpenBucket("named").Has("note", "mine"))
		w.Must(named.Anonymous().Has("note", "mine"))
	})
	w.Step("a store with Buckets is not deleted", func(w *scenario.World) {
		w.Patch(store, "deletionPolicy: Delete")
		w.DeletionRefused(store, "The store holds", w.Namespace+"/named", w.Namespace+"/photos")
		w.SlipDeletion(store)
		w.Stalled(store, "DeletionBlocked", w.Namespace+"/named", w.Namespace+"/photos")
		w.Must(photos.Has("cat", "meow"))
		w.Put("Bucket/late", "store: s3, deletionPolicy: Delete")
		w.Must(w.OpenBucket("late").Put("note", "served"))
		w.Delete("Bucket/named", "Bucket/photos", "Bucket/late")
		w.Stalled(store, "buckets that have no Bucket: "+*photos.Name+".")
	})
	w.Step("a store that was kept comes back with its buckets", func(w *scenario.World) {
		w.Patch(store, "deletionPolicy: Retain")
		w.Delete(store, "--ignore-not-found")
		scenario.Equal(w, "gateways and Services", w.Kubectl("-n", v1alpha1.Namespace, "get", "deployments,services", "-l", v1alpha1.LabelOwner+"=objectstore.s3", "-o", "name"), "")
		w.FieldIs("StorageCluster/main", `.status.retained.items[?(@.name=="s3")].kind`, "ObjectStore")
		w.Put(store, "cluster: main, instances: 1, deletionPolicy: Delete")
		w.Put("Bucket/photos", "store: s3, deletionPolicy: Delete")
		w.Must(w.OpenBucket("photos").Has("cat", "meow"))
		w.Delete("Bucket/photos", store)
		scenario.Equal(w, "its pools are in Ceph", strings.Contains(w.Ceph("osd pool ls"), "s3"), false)
	})
}
