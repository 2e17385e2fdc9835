package usage

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

const (
	// MostGroups is how many groups a Ledger names.
	MostGroups = 50
	// Others stands for all the rest, and is no group's name.
	Others = "(other)"
	// fading halves a group's weight in ten rounds.
	fading = 0.933
)

// Amount is worker time, and time spent waiting for a worker.
type Amount struct{ Seconds, Queued float64 }

// Plus returns the sum.
func (a Amount) Plus(b Amount) Amount {
	return Amount{Seconds: a.Seconds + b.Seconds, Queued: a.Queued + b.Queued}
}

// Ledger keeps growing totals for the groups that have lately taken most. Its zero value is empty.
type Ledger struct {
	totals map[string]Amount
	// owed is what a group took in the round that named it. It is booked a round
	// later, since whoever takes the rate of a total misses its first value.
	owed    map[string]Amount
	weights map[string]float64
}

// Book adds one round's amounts by group, and returns the totals: of at most MostGroups, and of Others.
func (l *Ledger) Book(round map[string]Amount) map[string]Amount {
	if l.totals == nil {
		l.totals = map[string]Amount{Others: {}}
		l.weights = map[string]float64{}
	}
	for group, amount := range l.owed {
		l.totals[group] = l.totals[group].Plus(amount)
	}
	l.weigh(round)
	before := l.owed
	l.owed = map[string]Amount{}
	for _, group := range slices.SortedFunc(maps.Keys(round), l.heavierFirst) {
		if total, named := l.totals[group]; named {
			l.totals[group] = total.Plus(round[group])
		} else if l.makeRoom(group, before) {
			l.totals[group] = Amount{}
			l.owed[group] = round[group]
		} else {
			l.totals[Others] = l.totals[Others].Plus(round[group])
		}
	}
	return maps.Clone(l.totals)
}

func (l *Ledger) weigh(round map[string]Amount) {
	for group := range l.weights {
		l.weights[group] *= fading
		if l.weights[group] < 1e-3 {
			delete(l.weights, group)
		}
	}
	for group, amount := range round {
		l.weights[group] += amount.Seconds + amount.Queued
	}
}

func (l *Ledger) heavierFirst(a, b string) int {
	return cmp.Or(cmp.Compare(l.weights[b], l.weights[a]), strings.Compare(a, b))
}

// makeRoom drops the lightest group if need be. A newcomer must weigh twice as much and a second
// more, so that groups which are alike do not take turns. One whose total has only just been booked stays.
func (l *Ledger) makeRoom(group string, booked map[string]Amount) bool {
	if len(l.totals) <= MostGroups {
		return true
	}
	lightest := ""
	for name := range l.totals {
		if _, justBooked := booked[name]; justBooked || name == Others {
			continue
		}
		if lightest == "" || l.heavierFirst(name, lightest) > 0 {
			lightest = name
		}
	}
	if lightest == "" || l.weights[group] <= 2*l.weights[lightest]+1 {
		return false
	}
	delete(l.totals, lightest)
	return true
}
