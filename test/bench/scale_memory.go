package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/process"
)

// These are the targets for up to 10,000 releases, and for 100,000.
const usualMemoryLimitMiB, largeMemoryLimitMiB = 64, 160

// memoryLimitMiB returns the target for this fleet, on the straight line between those two.
func (s *scaleRun) memoryLimitMiB() float64 {
	return usualMemoryLimitMiB + (largeMemoryLimitMiB-usualMemoryLimitMiB)*float64(max(s.size-10_000, 0))/90_000
}

// reportPeak adds the operator's peak since its start.
func (s *scaleRun) reportPeak(measure string, charted bool) error {
	peak := peakMiB(s.operator.PID())
	if peak == 0 {
		return errors.New("the operator's memory cannot be read")
	}
	result := row{
		Measure: measure, Target: fmt.Sprintf("at most %.0f MiB", s.memoryLimitMiB()),
		Figure: fmt.Sprintf("%.1f MiB", peak), Verdict: holdsIf(peak <= s.memoryLimitMiB()),
	}
	// The chart draws one target, which is that of the usual sizes.
	if charted && s.memoryLimitMiB() == usualMemoryLimitMiB {
		result.Bars = []bar{{Panel: memoryPanel, Label: s.label, Value: peak}}
	}
	s.report.add(result)
	return nil
}

// relist changes the CRD, as an upgrade of Flux does. The API server then ends the watches and
// starts a new cache, for which the operator's resourceVersion is too old.
func (s *scaleRun) relist(ctx context.Context) error {
	// The operator's list must be the only one that the API server counts.
	s.keys.stop()
	lists := func() (float64, error) {
		return s.cluster.Metric(ctx, "apiserver_request_total", `resource="helmreleases"`, `verb="LIST"`, `code="200"`)
	}
	before, err := lists()
	if err != nil {
		return err
	}
	crd := &apiextensionsv1.CustomResourceDefinition{}
	crd.Name = helmReleases.GroupResource().String()
	if err := s.api.Patch(ctx, crd, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"names":{"categories":["relisted"]}}}`))); err != nil {
		return err
	}
	last := before
	err = s.await(ctx, "the operator has listed again", time.Second, 3*time.Minute, func() (bool, error) {
		// A list may come in pages, so it is over when the count has risen and stands still.
		now, err := lists()
		over := now > before && now == last
		last = now
		return over, err
	})
	if err != nil {
		return err
	}
	if err := sleep(ctx, aftermath); err != nil {
		return err
	}
	return s.reportPeak("peak resident memory, up to the end of a relist", false)
}

func (s *scaleRun) commands(ctx context.Context) error {
	const limit = 5 * time.Second
	for _, name := range []string{"status", "plan"} {
		took, peak, err := s.command(ctx, name)
		if err != nil {
			return err
		}
		result := row{
			Measure: "`flux-sharder " + name + "`", Target: fmt.Sprintf("at most %.0f MiB", s.memoryLimitMiB()),
			Figure: fmt.Sprintf("%.1f MiB, %.2f s", peak, took.Seconds()), Verdict: holdsIf(peak <= s.memoryLimitMiB()),
		}
		if !s.scale.heavy() {
			result.Target += fmt.Sprintf(" and %.0f s", limit.Seconds())
			result.Verdict = holdsIf(peak <= s.memoryLimitMiB() && took <= limit)
		}
		s.report.add(result)
	}
	return nil
}

// command runs a command to its end. It polls for the peak, because the one that wait4 reports
// starts from the parent's.
func (s *scaleRun) command(ctx context.Context, name string) (took time.Duration, peak float64, err error) {
	start := time.Now()
	child, err := process.Start(filepath.Join(s.dir, name+".log"), []string{"KUBECONFIG=" + s.cluster.Kubeconfig, "HOME=" + s.dir}, s.binary, name)
	if err != nil {
		return 0, 0, err
	}
	defer child.Kill()
	err = s.await(ctx, name+" has answered", 2*time.Millisecond, patience, func() (bool, error) {
		peak = max(peak, peakMiB(child.PID()))
		return child.Exited(), nil
	})
	if err == nil && child.Wait() != 0 {
		err = fmt.Errorf("%s exited with status %d:\n%s", name, child.Wait(), child.Log())
	}
	return time.Since(start), peak, err
}
