package scripted

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
)

func TestRefusedServiceOfOnePoolHoldsUpNoOtherPools(t *testing.T) {
	c, data := newCluster(t, 1), object.NamedPool("data")
	c.settings.Named = []fleet.Pool{{Clone: clone.Options{Pool: data}, Shards: 1}}
	c.settings.Pools = object.Pools{data}
	c.settings.Policy.Rules = []placement.Rule{{Pool: data, Objects: labels.Nothing()}}
	c.refuse["service "+helm.Kind.ServiceName(object.DefaultPool)] = errDenied
	c.start()
	c.run(10 * time.Second)
	equal(t, "the Services", 1, len(c.Services.List()))
	equal(t, "its name", helm.Kind.ServiceName(data), c.Services.List()[0].Name)
}
