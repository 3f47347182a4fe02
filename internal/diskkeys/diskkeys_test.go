package diskkeys

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/owned"
)

// site is a Kubernetes with one encrypted cluster.
type site struct {
	*Keeper
	t       *testing.T
	cluster *driver.Cluster
}

func newSite(t *testing.T) site {
	api := fake.NewClientBuilder().Build()
	return site{&Keeper{API: owned.API{Client: api, Reader: api}, Events: events.NewFakeRecorder(100)}, t, &driver.Cluster{
		Name: "main", Identity: driver.Identity{ID: "fsid"}, Spec: v1alpha1.StorageClusterSpec{Encryption: &v1alpha1.Encryption{SecretName: "given"}},
	}}
}

// give replaces the administrator's Secret, or deletes it if the key is empty.
func (s site) give(key, previous string) site {
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: "given"}, Data: map[string][]byte{entryKey: []byte(key), entryPrevious: []byte(previous)},
	}
	err := client.IgnoreNotFound(s.Client.Delete(s.t.Context(), secret))
	if err == nil && key != "" {
		err = s.Client.Create(s.t.Context(), secret)
	}
	if err != nil {
		s.t.Fatal(err)
	}
	return s
}

func (s site) settle(says string, devices ...Device) []driver.DiskKey {
	s.t.Helper()
	keys, err := s.Settle(s.t.Context(), &v1alpha1.StorageCluster{}, s.cluster, devices)
	if (err == nil) != (says == "") || !strings.Contains(fmt.Sprint(err), says) {
		s.t.Fatalf("got %v, want %q", err, says)
	}
	return keys
}

func diskWith(key driver.DiskKey) Device {
	return Device{v1alpha1.Device{Path: "/dev/sda", Encrypted: true, KeyID: key.ID()}, "node1"}
}

// The expected value is from the openssl commands in docs/formats.md. Any other would lock every existing disk.
func TestAPassphraseFollowsFromTheKeyHoweverItWasSaved(t *testing.T) {
	for _, text := range []string{"correct horse", "correct horse\n", "\uFEFFcorrect horse\r\n"} {
		if got := newSite(t).give(text, "").settle("")[0].Passphrase("uuid"); got != "93ac854854d0cf1247a36d9af9e0ab5ba2597163e074c89390a5e9fdabadecc8" {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestRotation(t *testing.T) {
	s := newSite(t)
	s.settle("There is no Secret given")
	s.give("short", "").settle("at least 8 bytes")
	disk := diskWith(s.give("the first key", "").settle("")[0])

	keys := s.give("the second key", "").settle("", disk)
	if len(keys) != 2 || keys[1].ID() != disk.KeyID || Rotation(keys, []Device{disk}) == nil || Rotation(keys, []Device{diskWith(keys[0])}) != nil {
		t.Fatalf("there are %d keys, and the rotation is at %v", len(keys), Rotation(keys, []Device{disk}))
	}
	if kept := s.give("", "").settle("There is no Secret given", disk); len(kept) != 2 {
		t.Errorf("without the Secret, %d keys are left for the disks that have them", len(kept))
	}
	for i, key := range keys {
		s.give("the second key", "").settle("", diskWith(key))
		if held, err := IsRotating(t.Context(), s.Client, "main"); held != (i > 0) || err != nil {
			t.Errorf("for a disk with key %d, the keys are kept: %v, %v", i, held, err)
		}
	}

	// Kubernetes is lost before the disk has the second key.
	lost := newSite(t)
	lost.give("the second key", "").settle("does not unlock node1:/dev/sda", disk)
	if again := lost.give("the second key", "the first key").settle("", disk); again[0].ID() != keys[0].ID() {
		t.Error("the earlier key has become the present one")
	}
}

func TestAKeyIsDroppedOnlyIfNoDiskHasIt(t *testing.T) {
	kept := []driver.DiskKey{{0}}
	disk := Device{Device: v1alpha1.Device{Database: &v1alpha1.DeviceDatabase{KeyID: kept[0].ID()}}}
	for i := range byte(100) {
		kept = merge([]driver.DiskKey{{i + 1}}, kept, []Device{disk})
	}
	if len(kept) != mostKept+2 || kept[0][0] != 100 || len(withOtherKey([]Device{disk}, kept)) > 0 {
		t.Errorf("got %v", kept)
	}
}
