package scripted

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/object"
	"flux-sharder/test/fixture"
)

// divisions are the ways in which a main controller leaves objects to another Flux.
var divisions = map[string]func(*appsv1.Deployment){
	"by namespace": func(d *appsv1.Deployment) { fixture.SetFlag(d, "watch-all-namespaces", "false") },
	"by label":     func(d *appsv1.Deployment) { fixture.SetFlag(d, "watch-label-selector", "flux=first,!"+object.KeyLabel) },
}

const firstFluxApp = namespace + "/app"

// divided returns a cluster of one shard whose main controller sees firstFluxApp, and nothing that writtenBy returns.
func divided(t *testing.T, divide func(*appsv1.Deployment)) *cluster {
	c := newCluster(t, 1)
	c.edit(mainName, divide)
	ours := newObject(firstFluxApp, "", idle)
	ours.Labels = object.NewLabels(map[string]string{"flux": "first"})
	c.storeObject(ours)
	return c
}

// writtenBy returns an object whose key the operator of an install has just written.
func (c *cluster) writtenBy(install, name, key string, status object.Status) object.Object {
	o := newObject(name, key, status)
	o.Install = install
	o.KeyWritten = c.clock.Now().Unix()
	return o
}

func TestKeysOfAnotherOperatorAreLeftAlone(t *testing.T) {
	for name, divide := range divisions {
		t.Run(name, func(t *testing.T) {
			c := divided(t, divide)
			c.storeObject(c.writtenBy("", "second/from-an-earlier-release", "shard0", idle))
			c.start()
			c.untilKey(firstFluxApp, "shard0")
			equal(t, "the install that our key names", namespace, c.Object(id(firstFluxApp)).Install)

			c.storeObject(c.writtenBy("second", "second/placed", "shard0", idle))
			for name, key := range map[string]string{"second/leaving-main": "", "second/leaving-a-shard": "shard0"} {
				o := c.writtenBy("second", name, key, idle)
				o.InTransit = true
				c.storeObject(o)
			}
			c.storeObject(c.writtenBy("second", "second/displaced", "shard0", upgrading))
			c.put("second/displaced", "", upgrading)
			c.run(time.Minute)

			c.loop.Stop(t.Context())
			equal(t, "the operator's writes to their objects", 0, len(c.written("key second/")))
			c.drain("")
			c.untilReached()
			equal(t, "the drain's writes of keys", []string{"key " + firstFluxApp}, c.written("key "))
			equal(t, "Deployments left", 1, len(c.Deployments.List()))
		})
	}
}

func TestOurKeyComesOffAnObjectThatTheMainControllerStopsSelecting(t *testing.T) {
	for name, divide := range divisions {
		t.Run(name, func(t *testing.T) {
			c := sharded(t, 1)
			c.put("tenant/app", "", idle)
			c.untilKey("tenant/app", "shard0")
			equal(t, "the install that the key names while Flux sees all", "", c.Object(id("tenant/app")).Install)
			c.storeObject(c.writtenBy(namespace, "tenant/signed", "shard0", idle))

			c.edit(mainName, divide)
			c.start()
			c.untilKey("tenant/app", "")
			c.untilKey("tenant/signed", "")
		})
	}
}

func TestDrainAfterFluxHasGoneLeavesAnotherOperatorsKeys(t *testing.T) {
	c := divided(t, divisions["by namespace"])
	c.storeObject(c.writtenBy("second", "second/placed", "shard0", idle))
	c.start()
	c.untilKey(firstFluxApp, "shard0")
	c.deleteDeployments()
	c.drain("")
	c.untilReached()
	equal(t, "keys", map[string]string{firstFluxApp: "", "second/placed": "shard0"}, c.keys())
}
