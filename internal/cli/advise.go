package cli

import (
	"context"
	"time"

	"flux-sharder/internal/advice"
	"flux-sharder/internal/clone"
	"flux-sharder/internal/report"
)

// adviceRows is how many of the heaviest groups are shown with the advice.
const adviceRows = 5

// advise measures the controllers that run now, whatever the flags would make of them.
func (a *app) advise(ctx context.Context, targets []*target, interval time.Duration) (all []*report.KindAdvice, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	samplers, err := a.startSamplers(ctx, targets, interval)
	if err == nil {
		err = a.sampleFor(ctx, samplers, interval)
	}
	if err != nil {
		return nil, err
	}
	for _, s := range samplers {
		var main *clone.Main
		if s.view != nil {
			main = s.view.Inventory.Main
		}
		summary, top := s.finish("group", adviceRows)
		all = append(all, report.NewKindAdvice(top, advice.Advise(advice.Input{Summary: summary, Say: s.kind.Say, Serial: s.kind.Serial}), main))
	}
	return all, nil
}
