package model

import (
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Object is a HelmRelease or a Kustomization.
type Object interface {
	metav1.Object
	runtime.Object
	GetConditions() []metav1.Condition
	SetConditions([]metav1.Condition)
}

// Copy returns a deep copy of an object.
func Copy(o Object) Object { return o.DeepCopyObject().(Object) }

// Host is the process in which one reconcile of one object runs. Its methods may block.
type Host interface {
	// Now is by the clock of its node.
	Now() time.Time
	// Poll calls done until that reports true, or the limit has passed.
	Poll(limit time.Duration, done func() bool)
	// Cached returns the object as the process's cache has it, or nil. The caller does not change it.
	Cached() Object
	// Get reads another object of the same kind from the API server. It returns nil if that fails.
	Get(types.NamespacedName) Object
	// WriteConditions replaces the conditions, and fails with a conflict unless the object is still the version over.
	WriteConditions(over Object, conditions []metav1.Condition) error
	// WriteRest writes what differs between two versions of the finalizers and of the rest of the status. It takes no lock.
	WriteRest(before, after Object) error
	// Notice is told of what a real controller would log, or send as an alert.
	Notice(Mishap)
}

// Mishap is a sign that a controller was interrupted, or that two have worked on one object.
type Mishap string

// The mishaps.
const (
	Unlocked    Mishap = "unlocked"
	HistoryLost Mishap = "history lost"
	Uninstalled Mishap = "uninstalled unseen"
	FalseAlarm  Mishap = "false failure alert"
)

// Failure is an error that a controller reports as Ready=False.
type Failure struct{ Reason, Message string }

func (f *Failure) Error() string { return f.Message }

// A reconcile that returns an error is repeated. These say when, and any other backs off.
var (
	// ErrAgain asks for the next reconcile after the shortest delay.
	ErrAgain = errors.New("requeue")
	// ErrDependency asks for it after --requeue-dependency.
	ErrDependency = errors.New("waiting for a dependency")
)

// ErrKilled is what a Host returns for an action whose process was killed.
var ErrKilled = errors.New("killed")
