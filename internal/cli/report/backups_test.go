package report

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"keelson.dev/keelson/api/v1alpha1"
)

func TestABucketHasTheTimeOfItsNewestGoodBackup(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	in := func(namespace, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name}
	}
	api := fake.NewClientBuilder().WithScheme(scheme).WithObjects(
		&v1alpha1.Bucket{ObjectMeta: in("shop", "photos")}, &v1alpha1.Bucket{ObjectMeta: in("shop", "data")}, &v1alpha1.Bucket{ObjectMeta: in("web", "photos")})
	for name, taken := range map[string]int64{"a": 100, "b": 300, "c": 200, "deleted": 400} {
		policy, backup := &v1alpha1.BackupPolicy{ObjectMeta: in("shop", name)}, &v1alpha1.Backup{ObjectMeta: in("shop", name)}
		policy.Status.LastGood = &v1alpha1.GoodBackup{Name: name, TakenAt: metav1.Unix(taken, 0)}
		backup.Status.Items = []v1alpha1.BackupItem{{Name: "photos", Form: v1alpha1.FormObjects}, {Name: "data", Form: v1alpha1.FormImage}}
		if api.WithObjects(policy); name != "deleted" {
			api.WithObjects(backup)
		}
	}
	buckets, err := Buckets(t.Context(), api.Build())
	if err != nil || len(buckets) != 3 {
		t.Fatal(buckets, err)
	}
	for _, b := range buckets {
		if want := b.Namespace+"/"+b.Name == "shop/photos"; (b.LastBackup != nil) != want || (want && b.LastBackup.Unix() != 300) {
			t.Errorf("%s/%s was last backed up at %v", b.Namespace, b.Name, b.LastBackup)
		}
	}
}
