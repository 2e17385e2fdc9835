package events

// PoolsUnprotected reports that there is a named pool, and the admission policy that keeps
// other tenants out of it is not in force.
func (w Words) PoolsUnprotected(main deployment, policy, fault string) Event {
	return w.event(Error, ReasonPoolsUnprotected, main,
		"the ValidatingAdmissionPolicy %s %s, so the pools of {object}s are not protected from other tenants", policy, fault).
		fix("give the pools to the chart as its value pools, or to kustomize with the component config/pools, " +
			"and apply that again; the policy needs Kubernetes 1.30")
}

// PoolProtectionOff reports that there is a named pool, and the install declines the
// admission policy that keeps other tenants out of it.
func (w Words) PoolProtectionOff(main deployment) Event {
	return w.event(Warning, "PoolProtectionOff", main,
		"admission.protectPools is false, so any tenant can run a {object} in any pool by declaring its key").
		fix("unless you trust everyone who writes manifests, take admission.protectPools out of the chart's values")
}
