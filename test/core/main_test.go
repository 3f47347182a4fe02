//go:build lab

package core_test

import (
	"testing"

	"keelson.dev/keelson/test/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }
