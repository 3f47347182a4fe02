package targets

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/owned"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// story plays the steps of a namespace with one policy, whose claims are named by letters.
type story struct {
	*testing.T
	api             client.Client
	backups, claims int
}

func inShop(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "shop", Name: name} }

// backUp takes groups such as "ab,c", in which a capital is damaged. Backups are named 1, 2 and so on.
func (s *story) backUp(groups, skipped string) {
	s.backups++
	b, at := &v1alpha1.Backup{ObjectMeta: inShop(fmt.Sprint(s.backups)), Spec: v1alpha1.BackupSpec{Policy: "p"}}, metav1.Unix(int64(s.backups), 0)
	b.Status.RestorePoint = v1alpha1.RestorePoint{ID: "id" + b.Name, TakenAt: &at, CompletedAt: &at, Skipped: []string{skipped}}
	for i, group := range strings.Split(groups, ",") {
		for _, letter := range strings.Split(group, "") {
			item := v1alpha1.BackupItem{Name: strings.ToLower(letter), Group: int32(i + 1), Volume: "1:b:main:fast:pvc-" + letter}
			if item.Name != letter {
				item.Damage = v1alpha1.DamageMissing
			}
			b.Status.Items = append(b.Status.Items, item)
		}
	}
	must(s.T, s.api.Create(s.Context(), b))
}

func (s *story) play(step string) {
	verb, rest, _ := strings.Cut(step, " ")
	name, argument, _ := strings.Cut(rest, " ")
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: inShop(name)}
	key := client.ObjectKeyFromObject(claim)
	switch verb {
	case "backup":
		s.backUp(name, argument)
	case "new", "plain":
		s.claims++
		if claim.UID = types.UID(fmt.Sprint(s.claims)); verb == "new" {
			claim.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: new("keelson.dev"), Kind: v1alpha1.KindBackupPolicy, Name: "p"}
		}
		must(s.T, s.api.Create(s.Context(), claim))
	case "delete":
		must(s.T, s.api.Delete(s.Context(), claim))
	case "annotate":
		must(s.T, s.api.Get(s.Context(), key, claim))
		annotation, value, _ := strings.Cut(argument, "=")
		claim.Annotations = map[string]string{"keelson.dev/" + annotation: value}
		must(s.T, s.api.Update(s.Context(), claim))
	case "gets", "waits":
		must(s.T, s.api.Get(s.Context(), key, claim))
		// Each claim meets another operator process.
		targets := &Targets{API: owned.API{Client: s.api, Reader: s.api}}
		found, err := targets.FindForClaim(s.Context(), RequestOfClaim(claim), key, "pvc-"+string(claim.UID))
		got := "nothing"
		if found != nil {
			got = found.Backup
		}
		if verb == "waits" && err != nil && strings.Contains(err.Error(), argument) {
			return
		} else if verb == "waits" || err != nil || got != argument {
			s.Fatalf("at %q, the claim gets %s, with the error %v", step, got, err)
		}
		claim.Spec.VolumeName = "pvc-" + string(claim.UID)
		must(s.T, s.api.Update(s.Context(), claim))
	default:
		s.Fatalf("there is no step %q", step)
	}
}

func TestClaimsOfOneInstantComeFromOneBackup(t *testing.T) {
	scheme := runtime.NewScheme()
	must(t, corev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme))
	const restored = "backup ab,c; new a; new b; new c; gets a 1; gets b 1; gets c 1; "
	for name, steps := range map[string]string{
		"a Backup finishes between them":      "backup ab,c; new a; gets a 1; backup ab,c; new b; gets b 1; new c; gets c 2",
		"that Backup has only the first":      "backup ab; new a; new b; gets a 1; backup a; gets b 1",
		"that Backup has only the second":     "backup ab; new a; gets a 1; backup b; new b; gets b 1",
		"the newest lacks one":                "backup ab; backup a; new a; new b; waits a both is 1; waits b both is 1; annotate b restore=shop/1/b; waits a follows; gets b 1; gets a 1",
		"the one that it lacks comes first":   "backup ab; backup a; new b; waits b both is 1",
		"the one that it lacks comes later":   "backup ab; backup a; new a; gets a 2; new b; waits b Backup 2, which has no copy",
		"one is damaged":                      "backup ab; backup aB; new a; new b; waits a damaged in Backup 2; waits b is damaged",
		"they no longer share a pod":          "backup ab; backup a,b; backup a; new a; new b; gets a 3; gets b 2",
		"two have been given other Backups":   "backup abc; backup abc; new a; new b; new c; annotate a restore=shop/1/a; annotate b restore=shop/2/b; gets a 1; gets b 2; waits c another of them",
		"one is lost after a restore":         restored + "delete b; new b; waits b its own data; annotate b restore=shop/1/b; gets b 1",
		"one is lost after an empty start":    "new a; new b; gets a nothing; gets b nothing; backup ab; delete b; new b; waits b its own data",
		"both are lost again":                 restored + "delete a; new a; waits a its own data; delete b; gets a 1; new b; gets b 1",
		"both are lost after a newer Backup":  restored + "backup ab,c; delete a; delete b; new a; new b; gets b 2; gets a 2",
		"the other never asks for a backup":   "backup ab; plain a; new b; gets b 1",
		"a Backup met one before it had data": "backup a claim b: it has no volume; new b; gets b nothing",
		"one has never been saved":            "backup a claim b: it failed; new b; waits b it failed; annotate b new-volume=true; gets b nothing",
	} {
		t.Run(name, func(t *testing.T) {
			s := &story{T: t, api: fake.NewClientBuilder().WithScheme(scheme).WithObjects(
				&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}, &v1alpha1.BackupPolicy{ObjectMeta: inShop("p")}).Build()}
			for _, step := range strings.Split(steps, "; ") {
				s.play(step)
			}
		})
	}
}

func TestATargetsBackupsAreRankedByOriginAndPolicy(t *testing.T) {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: inShop("a")}
	// Each word is an origin and a policy, with the newest first. The cluster x has joined at the time of the last but one.
	for words, want := range map[string]string{"xp hq hp": "hp", "xp hq": "hq", "xq xp": "xp", "xp xq yp": "xp", "xp yp xq yq": "side by side"} {
		o := offer{policy: "p", origin: "h"}
		all := strings.Fields(words)
		for i, word := range all {
			o.inTarget = append(o.inTarget, &candidate{name: word, policy: word[1:], target: "t", joined: metav1.Unix(2, 0).Time, RestorePoint: &v1alpha1.RestorePoint{
				Origin: word[:1], TakenAt: new(metav1.Unix(int64(len(all)-i), 0)), Items: []v1alpha1.BackupItem{{Name: "a"}},
			}})
		}
		if got, err := o.choose(claim, ledger{}); (got == nil || got.name != want) && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("of %q, it chooses %+v, with the error %v", words, got, err)
		}
	}
}
