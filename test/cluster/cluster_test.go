// Package cluster_test runs the operator's image in real pods, on any cluster that has Flux in the
// namespace flux-system and no shards. settings lists the variables; without them the tests skip.
//
//	make test-cluster CONTEXT=staging REGISTRY=registry.example/team
//
// They need an administrator's rights, and kubectl, helm, flux, git and make on PATH. They install the
// operator beside Flux, confined to their own namespaces, whose names begin with flux-sharder-test.
package cluster_test

import (
	"os"
	"testing"
)

// The tests share one cluster, which has room for one operator. Each removes the one that it installs.
func TestOnACluster(t *testing.T) {
	if os.Getenv("CONTEXT") == "" && (os.Getenv("REGISTRY") == "" || os.Getenv("KUBECONFIG") == "") {
		t.Skip("these tests need real pods: run make test-cluster")
	}
	s := connect(t)
	s.expectRoom()
	s.pushBuild()
	s.enforcePodSecurity()
	s.startGitServer()
	s.createTenants()

	s.test("WalkthroughLeadsInAndOutThroughGit", walkthrough)
	s.requireSelectors()
	s.test("KustomizationInstallsAndLeavesAfterADrain", installKustomization)
	s.test("InstallYAMLInstallsAndLeavesAfterADrain", installYAML)
	s.test("UpgradeFromTheLastReleaseDisturbsNoAction", upgradeFromLastRelease)
	s.test("Chart", func(s site) {
		s.installChart()
		s.test("ShardsOfBothKindsAndAPoolApplyACommit", shardsApplyACommit)
		s.test("PodsPassTheRestrictedLevel", podsAreRestricted)
		s.test("OperatorMayChangeOnlyTheKey", operatorIsConfined)
		s.test("FluxCommandsWorkBesideShards", fluxCommands)
		s.test("EvictedShardFinishesItsUpgradeBeforeItStops", evictedShard)
		s.test("KilledShardFinishesItsUpgrade", killedShard)
		s.test("StandbyTakesOverFromAFrozenLeader", lostLeader)
		s.test("FrozenShardsAreEmptied", frozenShards)
		s.test("UninstallWaitsForUpgradesAndLeavesNothing", uninstallChart)
	})

	s.test("OneCommitRemovesOperatorAndSelectorDuringUpgrades", revertInOneCommit)
	s.test("ShardsFollowAFluxUpgradeBetweenActions", upgradeFlux)
	s.test("FluxUninstallTakesTheShardsAndKeepsTheWorkloads", uninstallFlux)
}
