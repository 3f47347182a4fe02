// Package schedule decides when a BackupPolicy takes a Backup, and which of its Backups it keeps. It is pure.
package schedule

import (
	"fmt"
	"strings"
	"time"

	// Keelson's image has no database of time zones.
	_ "time/tzdata"

	"github.com/robfig/cron/v3"

	"keelson.dev/keelson/api/v1alpha1"
)

// Schedule is that of one policy.
type Schedule struct {
	// times is nil if the policy has no schedule.
	times cron.Schedule
	zone  *time.Location
	keep  v1alpha1.Keep
}

// Of reads a policy's spec.
func Of(spec *v1alpha1.BackupPolicySpec) (Schedule, error) {
	zone, err := time.LoadLocation(spec.TimeZone)
	if err != nil || zone == time.Local {
		return Schedule{}, fmt.Errorf("timeZone %q is unknown; give one such as Europe/Berlin", spec.TimeZone)
	}
	s := Schedule{zone: zone, keep: spec.Keep}
	if spec.Schedule == "" {
		return s, nil
	}
	if s.times, err = cron.ParseStandard(sundayAsZero(spec.Schedule)); err != nil {
		return s, fmt.Errorf("schedule %q cannot be read: %w", spec.Schedule, err)
	}
	if s.Next(time.Date(2024, 1, 1, 0, 0, 0, 0, zone)).IsZero() {
		return s, fmt.Errorf("schedule %q names a day that never comes", spec.Schedule)
	}
	return s, nil
}

// sundayAsZero rewrites the weekday 7, which crontabs allow and the library does not.
func sundayAsZero(schedule string) string {
	fields := strings.Fields(schedule)
	if len(fields) == 5 {
		days := strings.Split(fields[4], ",")
		for i, day := range days {
			if day == "7" {
				days[i] = "0"
			} else if first, ok := strings.CutSuffix(day, "-7"); ok {
				days[i] = first + "-6,0"
			}
		}
		fields[4] = strings.Join(days, ",")
	}
	return strings.Join(fields, " ")
}

// Next returns the first time in the schedule after a time. It is zero if there is no schedule.
func (s Schedule) Next(after time.Time) time.Time {
	if s.times == nil {
		return time.Time{}
	}
	return s.times.Next(after.In(s.zone))
}

// Missed returns the latest time in the schedule that lies after last and is not in the future, or zero if there is none.
// However many have been missed, there is one run for all of them.
func (s Schedule) Missed(last, now time.Time) (latest time.Time) {
	for next := s.Next(last); !next.IsZero() && !next.After(now); next = s.Next(next) {
		latest = next
	}
	return latest
}

// Kept takes the times of restore points, the newest first, and says of each whether it stays.
func (s Schedule) Kept(times []time.Time) []bool {
	kept := make([]bool, len(times))
	for i := range times {
		kept[i] = i < int(s.keep.Last) || s.keep == v1alpha1.Keep{}
	}
	for _, rule := range []struct {
		count  int32
		period func(time.Time) string
	}{
		// The offset tells the two hours apart that share a name when summer time ends.
		{s.keep.Hourly, func(t time.Time) string { return t.Format("2006-01-02 15 -0700") }},
		{s.keep.Daily, func(t time.Time) string { return t.Format(time.DateOnly) }},
		{s.keep.Weekly, func(t time.Time) string { return fmt.Sprint(t.ISOWeek()) }},
		{s.keep.Monthly, func(t time.Time) string { return t.Format("2006-01") }},
	} {
		left, last := rule.count, ""
		for i, t := range times {
			if period := rule.period(t.In(s.zone)); left > 0 && period != last {
				kept[i], left, last = true, left-1, period
			}
		}
	}
	return kept
}
