package backups

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/backup/schedule"
)

// backupsFrom takes words with the newest first. Each letter is a claim, and a capital one is damaged. A word that starts with
// ~ is another cluster's, one with ? is unfinished, and one with ! is incomplete. They are a day apart.
func backupsFrom(words string) (all []*v1alpha1.Backup) {
	for i, word := range strings.Fields(words) {
		taken := &metav1.Time{Time: time.Unix(int64(1e9-i*86400), 0)}
		b := &v1alpha1.Backup{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}, Spec: v1alpha1.BackupSpec{Policy: "p"}}
		b.Status.RestorePoint = v1alpha1.RestorePoint{ID: b.Name, Origin: "here", TakenAt: taken, CompletedAt: taken}
		for _, letter := range strings.Split(word, "") {
			switch name := strings.ToLower(letter); {
			case letter == "~":
				b.Status.Origin = "there"
			case letter == "?":
				b.Status.CompletedAt = nil
			case letter == "!":
				b.Status.Incomplete = true
			case name != letter:
				b.Status.Items = append(b.Status.Items, v1alpha1.BackupItem{Name: name, Damage: v1alpha1.DamageMissing})
			default:
				b.Status.Items = append(b.Status.Items, v1alpha1.BackupItem{Name: name})
			}
		}
		all = append(all, b)
	}
	return all
}

func TestThinningNeverCostsTheLastGoodCopy(t *testing.T) {
	keepTwo, err := schedule.Of(&v1alpha1.BackupPolicySpec{Keep: v1alpha1.Keep{Last: 2}})
	if err != nil {
		t.Fatal(err)
	}
	for backups, want := range map[string]string{
		"ab ab ab ab":       "23",
		"?ab ?ab ab ab":     "",
		"~ab ab ~ab ab ~ab": "",
		"Ab aB ab ab ab":    "4",
		"ab ab Ab":          "2",
		"a a a ab ab":       "24",
		"!a !a ab ab ab":    "4",
		// The claim c has gone, and its last copy stays for a week.
		"ab ab abc abc":                  "3",
		"ab ab ab ab ab ab ab ab ab abc": "23456789",
	} {
		got := ""
		for _, b := range historyOf(backupsFrom(backups), "p", "", "here").surplus(keepTwo, []v1alpha1.BackupItem{{Name: "a"}, {Name: "b"}}, time.Unix(1e9, 0)) {
			got += b.Name
		}
		if got != want {
			t.Errorf("of %q, %q are erased, not %q", backups, got, want)
		}
	}
}

func TestOnlyWorkThatKeepsFailingByItselfIsGivenUp(t *testing.T) {
	for _, c := range []struct {
		reason string
		count  int32
		since  time.Duration
		want   bool
	}{{"MoverFailed", 3, time.Hour, true}, {"MoverFailed", 2, time.Hour, false}, {"MoverFailed", 9, time.Minute, false}, {"TargetFull", 9, time.Hour, false},
		{"MoverFailed", 3, 29 * time.Minute, false}, {"MoverFailed", 3, 31 * time.Minute, true}} {
		if isHopeless(&v1alpha1.MoverFailure{Reason: c.reason, Count: c.count, Since: metav1.Unix(0, 0)}, time.Unix(0, 0).Add(c.since)) != c.want {
			t.Errorf("%+v", c)
		}
	}
}

func TestAVerificationIsDueAgainAfterItsInterval(t *testing.T) {
	now, policy := time.Unix(1e9, 0), &v1alpha1.BackupPolicy{}
	h := historyOf(backupsFrom("a a"), "p", "", "here")
	newest := h.complete[0]
	expect := func(when string, after time.Duration, want *v1alpha1.Backup) {
		t.Helper()
		policy.Status.LastVerified = h.lastVerified(policy.Status.LastVerified)
		if got := h.toVerify(policy, now.Add(after)); got != want {
			t.Errorf("%s, after %s, a verification is due: %t", when, after, got != nil)
		}
	}
	expect("without verifyEvery", 0, nil)
	policy.Spec.VerifyEvery = &metav1.Duration{Duration: time.Hour}
	expect("at first", 0, newest)

	h.complete[1].Status.Verification = &v1alpha1.Verification{EndedAt: &metav1.Time{Time: now}, Passed: true}
	expect("once an older Backup has passed", 59*time.Minute, nil)
	expect("once an older Backup has passed", time.Hour, newest)

	newest.Status.Target, newest.Annotations = "offsite", map[string]string{v1alpha1.AnnotationVerify: "1"}
	expect("while one runs", 2*time.Hour, nil)
	newest.Status.Verification = &v1alpha1.Verification{Request: "1", EndedAt: &metav1.Time{Time: now.Add(2 * time.Hour)}, Failure: "no room"}
	expect("once one has failed", 179*time.Minute, nil)
	expect("once one has failed", 3*time.Hour, newest)
}

func TestAnErasureThatFailsTwiceDegradesThePolicy(t *testing.T) {
	for failures, want := range []string{": ", ": ", "EraseFailed: Backup 1: no room"} {
		all := backupsFrom("a a")
		old := all[1]
		old.UID, old.Annotations = "uid", map[string]string{v1alpha1.AnnotationErase: "uid"}
		old.Status.Mover.Failure = &v1alpha1.MoverFailure{Count: int32(failures)}
		old.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Message: "no room"}}
		if reason, message := historyOf(all, "p", "", "here").trouble(); reason+": "+message != want {
			t.Errorf("after %d failures, the trouble is %q: %q", failures, reason, message)
		}
	}
}

func TestClaimsThatShareAPodAreOneGroup(t *testing.T) {
	var pods []corev1.Pod
	for _, claims := range []string{"ab", "cd", "e", "bz", "dz", "hl", "il"} {
		var pod corev1.Pod
		for _, claim := range strings.Split(claims, "") {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}})
		}
		pods = append(pods, pod)
	}
	items := append(backupsFrom("abcdefghiz")[0].Status.Items, v1alpha1.BackupItem{Name: "l", Consistency: v1alpha1.TakenLive})
	assignGroups(items, pods)
	members := map[int32]string{}
	for _, item := range items {
		members[item.Group] += item.Name
	}
	if got := fmt.Sprint(members); got != "map[0:l 1:fg 4:e 6:abcdz 7:h 8:i]" {
		t.Errorf("the groups are %s", got)
	}
}
