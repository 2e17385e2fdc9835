// Package e2e_test shows what Kubernetes itself does with the shards' Deployments. Each test runs
// the operator beside a real kube-controller-manager and kube-scheduler, with simulated kubelets.
package e2e_test

import (
	"testing"

	"flux-sharder/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
