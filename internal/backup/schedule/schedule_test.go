package schedule

import (
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
)

func at(t *testing.T, text string) time.Time {
	parsed, err := time.Parse("2006-01-02T15:04", text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func of(t *testing.T, spec v1alpha1.BackupPolicySpec) Schedule {
	s, err := Of(&spec)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestMissedTimesRunOnce(t *testing.T) {
	s := of(t, v1alpha1.BackupPolicySpec{Schedule: " 0 3 * * *\n", TimeZone: "Europe/Berlin"})
	now := at(t, "2026-07-10T12:00")
	due := s.Missed(at(t, "2026-01-01T00:00"), now)
	if !due.Equal(at(t, "2026-07-10T01:00")) || !s.Missed(due, now).IsZero() || !of(t, v1alpha1.BackupPolicySpec{}).Missed(time.Time{}, now).IsZero() {
		t.Errorf("%s is due, and after that %s", due, s.Missed(due, now))
	}
}

func TestSevenIsSunday(t *testing.T) {
	for _, days := range []string{"7", "1,7", "5-7"} {
		next := of(t, v1alpha1.BackupPolicySpec{Schedule: "0 3 * * " + days}).Next(at(t, "2026-07-11T12:00"))
		if !next.Equal(at(t, "2026-07-12T03:00")) {
			t.Errorf("after a Saturday, the days %s give %s", days, next)
		}
	}
}

func TestBadSpecsAreNamed(t *testing.T) {
	for want, spec := range map[string]v1alpha1.BackupPolicySpec{
		"never comes": {Schedule: "0 0 30 2 *"}, "above maximum": {Schedule: "61 * * * *"}, `"Mars" is unknown`: {TimeZone: "Mars"}, `"Local"`: {TimeZone: "Local"},
	} {
		if _, err := Of(&spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v", spec, err)
		}
	}
}

func TestKeep(t *testing.T) {
	var times []time.Time
	for _, text := range strings.Fields("2026-03-02T10:30 2026-03-02T10:00 2026-03-01T23:30 2026-03-01T09:00 2026-02-28T09:00 2025-12-01T09:00") {
		times = append(times, at(t, text))
	}
	for _, c := range []struct {
		keep v1alpha1.Keep
		zone string
		want []int
	}{
		{v1alpha1.Keep{}, "", []int{0, 1, 2, 3, 4, 5}},
		{v1alpha1.Keep{Last: 2}, "", []int{0, 1}},
		{v1alpha1.Keep{Hourly: 2}, "", []int{0, 2}},
		{v1alpha1.Keep{Daily: 2}, "", []int{0, 2}},
		{v1alpha1.Keep{Daily: 2}, "Europe/Berlin", []int{0, 3}},
		{v1alpha1.Keep{Weekly: 3}, "", []int{0, 2, 5}},
		{v1alpha1.Keep{Last: 2, Monthly: 9}, "", []int{0, 1, 4, 5}},
	} {
		var got []int
		for i, kept := range of(t, v1alpha1.BackupPolicySpec{Keep: c.keep, TimeZone: c.zone}).Kept(times) {
			if kept {
				got = append(got, i)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%+v keeps %v", c, got)
		}
	}
}
