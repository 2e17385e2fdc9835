package controller

import (
	"slices"
)

// namespaceQueue holds jobs in order, and those of one namespace together.
type namespaceQueue struct {
	// order has each namespace that has jobs.
	order []string
	jobs  map[string][]*job
	// unjudged counts the jobs that have yet to have their first turn.
	unjudged int
}

func (q *namespaceQueue) push(j *job) {
	namespace := j.Object.Namespace
	if q.jobs == nil {
		q.jobs = map[string][]*job{}
	}
	if len(q.jobs[namespace]) == 0 {
		q.order = append(q.order, namespace)
	}
	q.jobs[namespace] = append(q.jobs[namespace], j)
	if !j.judged {
		q.unjudged++
	}
}

// pushFront puts a job, and its namespace, ahead of all others.
func (q *namespaceQueue) pushFront(j *job) {
	namespace := j.Object.Namespace
	q.push(j)
	jobs := q.jobs[namespace]
	copy(jobs[1:], jobs)
	jobs[0] = j
	q.order = slices.Insert(q.without(namespace), 0, namespace)
}

// moveToBack puts a namespace that has more jobs behind all others.
func (q *namespaceQueue) moveToBack(namespace string) {
	if len(q.jobs[namespace]) > 0 {
		q.order = append(q.without(namespace), namespace)
	}
}

func (q *namespaceQueue) without(namespace string) []string {
	return slices.DeleteFunc(q.order, func(other string) bool { return other == namespace })
}

// pop takes the first job of the namespace at an index of order.
func (q *namespaceQueue) pop(i int) *job {
	namespace := q.order[i]
	jobs := q.jobs[namespace]
	j := jobs[0]
	// The array must not keep the job alive.
	jobs[0] = nil
	q.jobs[namespace] = jobs[1:]
	if !j.judged {
		q.unjudged--
	}
	if len(jobs) == 1 {
		delete(q.jobs, namespace)
		q.order = slices.Delete(q.order, i, i+1)
	}
	return j
}
