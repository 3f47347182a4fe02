package lab

import "testing"

func TestSizeLimits(t *testing.T) {
	for size, valid := range map[Size]bool{
		DefaultSize: true, {1, 0}: true, {32, 26}: true,
		{0, 2}: false, {33, 2}: false, {3, -1}: false, {3, 27}: false,
	} {
		if err := size.check(); (err == nil) != valid {
			t.Errorf("%+v: %v", size, err)
		}
	}
}
