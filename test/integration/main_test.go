// Package integration_test holds the operator's black-box regression suites.
// Each test runs the real binary, with the shipped RBAC, against a local
// control plane, and judges it only by what a cluster's administrator can see.
package integration_test

import (
	"testing"

	"flux-sharder/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
