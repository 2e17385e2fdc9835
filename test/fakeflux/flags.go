package fakeflux

import (
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// flags is what a controller makes of its arguments. This shares no code with the operator's
// reading of them, so that a mistake there shows.
type flags struct {
	args []string

	selector          string
	metricsAddr       string
	allNamespaces     bool
	concurrent        int
	minRetryDelay     time.Duration
	requeueDependency time.Duration

	leaderElection bool
	leaseDuration  time.Duration
	renewDeadline  time.Duration
	retryPeriod    time.Duration
}

func parseFlags(container *corev1.Container) (flags, error) {
	var f flags
	if len(container.Command) > 0 {
		f.args = slices.Clone(container.Command[1:])
	}
	f.args = append(f.args, container.Args...)
	for i := range f.args {
		for _, env := range container.Env {
			f.args[i] = strings.ReplaceAll(f.args[i], "$("+env.Name+")", env.Value)
		}
	}

	set := pflag.NewFlagSet(container.Name, pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.ParseErrorsAllowlist.UnknownFlags = true
	set.StringVar(&f.selector, "watch-label-selector", "", "")
	set.StringVar(&f.metricsAddr, "metrics-addr", ":8080", "")
	set.BoolVar(&f.allNamespaces, "watch-all-namespaces", true, "")
	set.IntVar(&f.concurrent, "concurrent", 4, "")
	set.DurationVar(&f.minRetryDelay, "min-retry-delay", 750*time.Millisecond, "")
	set.DurationVar(&f.requeueDependency, "requeue-dependency", 30*time.Second, "")
	set.BoolVar(&f.leaderElection, "enable-leader-election", false, "")
	set.DurationVar(&f.leaseDuration, "leader-election-lease-duration", 35*time.Second, "")
	set.DurationVar(&f.renewDeadline, "leader-election-renew-deadline", 30*time.Second, "")
	set.DurationVar(&f.retryPeriod, "leader-election-retry-period", 5*time.Second, "")
	if err := set.Parse(f.args); err != nil {
		return f, err
	}
	_, err := labels.Parse(f.selector)
	return f, err
}
