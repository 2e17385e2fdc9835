package controller

import (
	"context"

	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// PoolPolicyAPI is the part of kube.Client that a PoolPolicyKeeper uses.
type PoolPolicyAPI interface {
	PoolPolicy(context.Context) snapshot.PoolPolicy
	StorePoolRules(ctx context.Context, rules string) error
}

// PoolPolicyKeeper tells a Reconciler whether the admission policy that protects the pools is in force,
// and stores their rules for a policy that takes them.
type PoolPolicyKeeper struct {
	Reconciler *Reconciler
	API        PoolPolicyAPI
	// Rules are those of all kinds, so each kind's keeper stores the same.
	Rules string
}

// Start makes a round after the Reconciler's first decision, and then at an interval until ctx ends.
// RBAC grants no watch of the policy.
func (k *PoolPolicyKeeper) Start(ctx context.Context) error {
	k.Reconciler.makeRounds(ctx, timing.TaskRetry, k.round)
	return nil
}

func (k *PoolPolicyKeeper) round(parent context.Context) {
	ctx, cancel := context.WithTimeout(parent, timing.Request)
	defer cancel()
	policy := k.API.PoolPolicy(ctx)
	// The permission comes with the policy. A person who lacks it is told what the operator has found.
	if policy.Forbidden {
		policy.Fault = "may not be read by the operator, and is taken to be missing"
	}
	// An operator that gives way to another may have other pools than that one.
	if policy.TakesRules && !k.Reconciler.latest.Load().Inventory.Outranked {
		if err := k.API.StorePoolRules(ctx, k.Rules); err != nil && parent.Err() == nil {
			policy.Fault = "cannot be given the rules of these pools (" + err.Error() + ")"
		}
	}
	k.Reconciler.inbox.update(func(in *snapshot.Snapshot) { in.PoolPolicy = policy })
}
