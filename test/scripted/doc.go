// Package scripted tests the operator's real loop case by case, over the API server in memory and on a fake
// clock. Its controllers renew their Leases and answer for their workers, and each test writes the statuses.
// Races between the operator and working controllers are for test/simulation.
package scripted
