package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func write(t *testing.T, content string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

// dataPool is a file with one good pool, and more fields for it.
func dataPool(fields string) string {
	return "pools: [{name: data, shards: 1, namespaceSelector: tier=data, " + fields + "}]"
}

func manyPools(n, nameLength int) string {
	text := []byte("pools:\n")
	for i := range n {
		text = fmt.Appendf(text, "- {name: p%0*d, shards: 1, selector: n=%d}\n", nameLength-1, i, i)
	}
	return string(text)
}

func padded(size int) string { return fmt.Sprintf("%-*s", size, "pools: [] #") }

func TestBadFileOfPoolsIsRefusedWithTheValueAndTheFix(t *testing.T) {
	const docs = "docs/operations.md"
	patch := func(text string) string { return dataPool("podPatch: " + text) }
	manager := func(fields string) string { return patch("{spec: {containers: [{name: manager, " + fields + "}]}}") }
	for _, tc := range [][3]string{
		{"", "0 documents", "pools: []"},
		{"# pools: []", "0 documents", "pools: []"},
		{"pools:", "no list of pools", "pools: []"},
		{"pools: []\n---\npools: []", "2 documents", "must have one"},
		{"- name: data", "the top level", docs},
		{"pools: {name: data}", "is a mapping", "must be a list"},
		{"pools:\n\t- name: data", "line 2", docs},
		{"pools: []\x1b", "control character", "plain YAML"},
		{"Pools: []", `unknown field "Pools"`, docs},
		{dataPool("shard: 2"), `unknown field "pools[0].shard"`, docs},
		{dataPool("shards: 2"), `"shards"`, docs},
		{dataPool("resources: {limit: {memory: 1Gi}}"), "resources.limit", docs},
		{padded(128<<10 + 1), "larger than 128 KiB", docs},
		{manyPools(33, 3), "33 pools", "keep to 32"},

		{manyPools(1, 25), `"p000000000000000000000000"`, "up to 24"},
		{"pools: [{name: Data_1}]", `"Data_1"`, "lowercase"},
		{"pools: [{name: 1st}]", `"1st"`, "a letter first"},
		{"pools: [{name: handover-from}]", `"handover-from"`, "such as data"},
		{"pools: [{shards: 1}]", `pool 1 has the name ""`, "such as data"},
		{"pools: [{name: no}]", `"no"`, "in quotes"},
		{"pools: [{name: default}, {name: default, kind: HelmRelease}]", `the name "default"`, "each its own"},
		{dataPool("kind: Bucket"), `"Bucket"`, "HelmRelease or Kustomization"},
		{dataPool("kind: Kustomization"), "no count for the rest", "--kustomize-shards"},

		{"pools: [{name: data, selector: a=b}]", "pool data has no count", "or auto"},
		{"pools: [{name: data, selector: a=b, shards: 129}]", `shards="129"`, "from 0 to 128"},
		{"pools: [{name: data, selector: a=b, shards: 1.5}]", `shards="1.5"`, "whole number"},
		{"pools: [{name: data, selector: a=b, shards: auto, minShards: 3, maxShards: 2}]", "minShards=3 and maxShards=2", "min <= max"},
		{"pools: [{name: data, selector: a=b, shards: auto, objectsPerShard: 0}]", "objectsPerShard=0", "from 1"},
		{dataPool("minShards: 2"), "minShards", "shards: auto"},
		{dataPool("concurrent: 0"), "concurrent=0", "1 or more"},
		{dataPool("concurrent: many"), `"many"`, "whole number"},
		{dataPool("fallbackAfter: 5"), `fallbackAfter="5"`, "such as 5m"},
		{dataPool("groupBy: team"), `groupBy="team"`, "label:<key>"},

		{"pools: [{name: data, shards: 1}]", "pool data selects nothing", "namespaceSelector"},
		{"pools: [{name: default, selector: a=b}]", "pool default has a selector", "leave it out"},
		{dataPool("selector: "), "pools[0].selector", "leave it out"},
		{dataPool("selector: 'a in b'"), `"a in b"`, "such as team=a"},
		{dataPool("selector: {a: b}"), "pools[0].selector", "matchLabels: {team: a}"},
		{dataPool("selector: {matchLabels: {a: true}}"), "pools[0].selector", "in quotes"},
		{dataPool("selector: {matchExpressions: [{key: a, operator: in, values: [b]}]}"), "pools[0].selector", "not a valid label selector operator"},
		{dataPool("selector: on"), `"on"`, "in quotes"},
		{dataPool(`selector: ""`), "pool data: selector is empty", "leave it out"},
		{dataPool("selector: {matchLabels: {}}"), "pool data: selector is empty", "leave it out"},
		{dataPool("selector: 'env=prod,env=test'"), "can match nothing", "env in (a,b)"},
		{dataPool("selector: 'env in (a,b),env notin (a,b)'"), "can match nothing", "env in (a,b)"},
		{dataPool("selector: 'env,!env'"), "can match nothing", "env in (a,b)"},
		{dataPool("selector: 'n>3,n<4'"), "can match nothing", "n in (a,b)"},
		{dataPool("selector: ! legacy"), `the ! before "legacy"`, "in quotes"},
		{"# Größe\r\npools:\r\n- name: größe\r\n  selector: &old ! legacy,a=b\r\n", `the ! before "legacy,a=b"`, "in quotes"},
		{"pools: []\npools: []", `"pools" is also given on line 1`, "join what they hold"},
		{dataPool("selector: sharding.fluxcd.io/key=a"), "sharding.fluxcd.io/key", "other labels"},
		{"pools:\n- name: data\n  shards: 1\n  namespaceSelector: a=b\n  selector: !legacy\n", `"!legacy"`, "in quotes"},

		{dataPool("resources: {limits: {memory: 4GB}}"), `limits.memory="4GB"`, "such as 512Mi"},
		{dataPool("resources: {limits: {memory: 4096}}"), `"4096"`, "write the unit"},
		{dataPool("resources: {limits: {cpu: 500M}}"), `cpu="500M"`, "as in 500m"},
		{dataPool("resources: {requests: {cpu: 500}}"), `cpu="500"`, "as in 500m"},
		{dataPool("resources: {limits: {ephemeral-storage: 500m}}"), `ephemeral-storage="500m"`, "write the unit"},
		{dataPool("resources: {requests: {cpu: 2}, limits: {cpu: 1}}"), "requests.cpu=2", "raise the limit"},
		{dataPool("resources: {limits: {ram: 1Gi}}"), `"ram"`, "write cpu, memory"},

		{patch("{nodeSelector: {a: b}}"), `"nodeSelector"`, "spec.template"},
		{patch("[{op: add}]"), "podPatch", "spec.template"},
		{patch("{spec: {$patch: replace}}"), "spec.$patch", "no $patch directive"},
		{patch("{metadata: {name: a}}"), "metadata.name", "only labels and annotations"},
		{patch("{metadata: {labels: {app.kubernetes.io/name: b}}}"), "the label app.kubernetes.io/name", "leave it out"},
		{patch("{metadata: {labels: {sharding.fluxcd.io/role: null}}}"), "the label sharding.fluxcd.io/role", "leave it out"},
		{patch("{metadata: {labels: {a: b c}}}"), `"b c"`, "correct it"},
		{patch("{metadata: {labels: null}}"), "metadata.labels", "indent"},
		{patch("{metadata: null}"), "nothing under metadata", "indent"},
		{patch("{spec: null}"), "nothing under spec", "indent"},
		{patch("{spec: {hostname: a}}"), "spec.hostname", "leave it out"},
		{patch("{spec: {hostNetwork: true}}"), "spec.hostNetwork", "leave it out"},
		{patch("{spec: {containers: null}}"), "removes spec.containers", "leave it out"},
		{patch("{spec: {containers: [{env: []}]}}"), "without a name", "manager"},
		{manager("args: [--watch-label-selector=a]"), "--watch-label-selector=a", "leave it out"},
		{manager("image: other, args: [--enable-leader-election=false]"), "--enable-leader-election=false", "leave it out"},
		{manager("args: [--leader-election-lease-duration, 5s]"), "--leader-election-lease-duration", "leave it out"},
		{manager("args: [--watch-all-namespaces=false]"), "--watch-all-namespaces", "leave it out"},
		{manager("args: [--concurrent=9]"), "--concurrent=9", "set workers with concurrent"},
		{manager("args: ['--log-level debug']"), `"--log-level debug"`, "an entry of its own"},
		{manager("command: [sh]"), `"sh"`, "leave them out"},
		{manager("args: null"), "container manager", "leave them out"},
	} {
		t.Run(tc[1], func(t *testing.T) {
			_, err := load(t, "", "--shards=2", "--pools="+write(t, tc[0]))
			wantRefusal(t, err, tc[1], tc[2])
		})
	}
}
