package cli

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/advice"
	"flux-sharder/internal/report"
)

// adviceRows is how many of the heaviest groups are shown with the advice.
const adviceRows = 5

// measuredAdvice is the advice for the controllers of each kind, and for source-controller.
type measuredAdvice struct {
	kinds   []*report.KindAdvice
	sources report.SourceAdvice
}

// advise measures the controllers that run now, whatever the flags would make of them.
func (a *app) advise(ctx context.Context, c *cluster, interval time.Duration) (*measuredAdvice, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	samplers, err := a.startSamplers(ctx, c, interval)
	if err != nil {
		return nil, err
	}
	if err := a.sampleFor(ctx, samplers, interval); err != nil {
		return nil, err
	}
	advised := &measuredAdvice{}
	for _, s := range samplers.kinds {
		advised.kinds = append(advised.kinds, s.advise())
	}
	sample, top := samplers.sources.finish(ctx, "group", adviceRows)
	advised.sources = report.SourceAdvice{Controllers: advice.ForSources(sample), Sample: top}
	return advised, nil
}

func (s *sampler) advise() *report.KindAdvice {
	summary, top := s.finish("group", adviceRows)
	in := advice.Input{Summary: summary, Say: s.kind.Say, Serial: s.kind.Serial.Action}
	var main *appsv1.Deployment
	if s.view != nil {
		main = s.view.Inventory.MainDeployment()
	}
	if main != nil {
		in.RequeueDependency = s.kind.RequeueDependency(main)
	}
	return report.NewKindAdvice(top, advice.Advise(in), s.kind.Program, main)
}
