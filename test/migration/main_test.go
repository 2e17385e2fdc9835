// Package migration_test holds the black-box suites for taking over from Cozystack's
// flux-shard-operator, and from shards made by hand.
package migration_test

import (
	"testing"

	"flux-sharder/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
