//go:build apiserver

package kit_test

import (
	"testing"

	"keelson.dev/keelson/internal/apitest"
)

func TestMain(m *testing.M) { apitest.Main(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
