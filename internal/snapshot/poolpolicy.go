package snapshot

import (
	"flux-sharder/internal/object"
)

// PoolPolicyName names the ValidatingAdmissionPolicy that refuses a pool's keys outside its namespaces, and its binding.
const PoolPolicyName = object.Manager + "-protect-pools"

// ProtectPoolsAnnotation is "false" on the operator's Deployment if it was installed without that policy on purpose.
const ProtectPoolsAnnotation = object.Manager + "/protect-pools"

// PoolPolicy is what is known of that policy. Its zero value stands for one that is in force, or has yet to be read.
type PoolPolicy struct {
	// Fault says why it does not protect the pools of the snapshot's kind.
	Fault string
	// Forbidden means that we may not read it or its binding.
	Forbidden bool
	// TakesRules means that it goes by the rules that the operator stores, and has none of its own.
	TakesRules bool
}

// PoolPolicyDeclined reports whether the operator was installed without the policy on purpose.
func (s *Snapshot) PoolPolicyDeclined() bool {
	operator := s.Operator()
	return operator != nil && operator.Annotations[ProtectPoolsAnnotation] == "false"
}
