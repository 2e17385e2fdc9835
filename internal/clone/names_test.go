package clone

import (
	"testing"

	"flux-sharder/internal/object"
)

func TestLeaseNameIsHelmControllers(t *testing.T) {
	expect(t, "helm-controller-leader-election-5561b3b7", helmController.LeaseName(object.Selector("shard0")))
	expect(t, "helm-controller-leader-election", helmController.LeaseName(""))
}

func TestOnlyAShardsNameInItsPoolHasAKey(t *testing.T) {
	for name, want := range map[string]string{
		helmController.ShardName("gpu-shard3"): "gpu-shard3", "helm-controller-shard3": "", "helm-controller-gpu-shard03": "", "gpu-shard3": "", program: "",
	} {
		key, ok := helmController.KeyOfName("gpu-", name)
		expect(t, []any{name, want, want != ""}, []any{name, key, ok})
	}
}

func TestPoolHasItsOwnKeysAndService(t *testing.T) {
	in := load(t, "aio")
	in.opts.Pool = "gpu-"
	template := in.clone(t)
	d := template.Deployment(in.opts.Pool.Key(2))
	c, err := helmController.Inspect(&d.Spec.Template.Spec)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, []string{"helm-controller-gpu-shard2", object.Selector("gpu-shard2"), "gpu-flux-sharder-source"}, []string{d.Name, c.SelectorText, template.Service.Name})
}
