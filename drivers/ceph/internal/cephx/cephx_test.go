package cephx

import "testing"

func TestIsKey(t *testing.T) {
	key := NewKey(AES)
	for text, want := range map[string]bool{
		key: true, NewKey(AES256K): true, "": false, key[:len(key)-4]: false, key + "\n": false, "AQBtYXJrZXJtYXJrZXJtYXJrZXJtYXJrZXJtYXJrZXI=": false,
	} {
		if got := IsKey(text); got != want {
			t.Errorf("%q: got %t, want %t", text, got, want)
		}
	}
}
