package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/cluster"
	"flux-sharder/internal/fleet"
)

// watchRivalWebhook looks for the webhook of Cozystack's operator once a minute.
func (e *Engine) watchRivalWebhook(ctx context.Context) {
	for {
		e.rivalWebhook.Store(e.client.RivalWebhook(ctx))
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Minute):
		}
	}
}

// offerTenantLabels hands the latest wanted labels to labelTenants, in place of any that it has not begun.
func (e *Engine) offerTenantLabels(d *fleet.Decision) {
	select {
	case <-e.tenantLabels:
	default:
	}
	if len(d.TenantLabels) > 0 {
		e.tenantLabels <- d.TenantLabels
	}
}

// labelTenants writes namespace labels beside the loop, as a first placement may have thousands.
func (e *Engine) labelTenants(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case wanted := <-e.tenantLabels:
			for name, key := range wanted {
				e.attempt(ctx, "tenant labels", func() error { return e.labelTenant(ctx, name, key) })
			}
		}
	}
}

func (e *Engine) labelTenant(ctx context.Context, name, key string) error {
	e.mu.Lock()
	done := e.namespaces[name].Labels.Get(fleet.TenantShardLabel) == key
	e.mu.Unlock()
	if done {
		return nil
	}
	labels := map[string]*string{fleet.TenantShardLabel: nil}
	if key != "" {
		labels[fleet.TenantShardLabel] = &key
	}
	patch, _ := json.Marshal(map[string]map[string]map[string]*string{"metadata": {"labels": labels}}) // strings always encode
	ns := cluster.NamespaceMetadata()
	ns.Name = name
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := e.client.Patch(ctx, ns, client.RawPatch(types.MergePatchType, patch)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("setting %s on a tenant's namespace, which --group-by=cozystack needs the permission for: %w", fleet.TenantShardLabel, err)
	}
	return nil
}
