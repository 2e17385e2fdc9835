package config_test

import (
	"fmt"
	"strings"
	"testing"

	"flux-sharder/internal/config"
	"flux-sharder/internal/kinds"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/kinds/kustomize"
)

func gather(t *testing.T, args ...string) (*config.Sources, error) {
	t.Helper()
	flags := config.NewFlags([]kinds.Kind{helm.Kind, kustomize.Kind}, helm.Kind)
	if err := flags.Set().Parse(args); err != nil {
		t.Fatal(err)
	}
	return flags.Gather()
}

func load(t *testing.T, stored string, args ...string) (*config.Config, error) {
	t.Helper()
	sources, err := gather(t, args...)
	if err != nil {
		return nil, err
	}
	sources, err = sources.WithStored(stored)
	if err != nil {
		return nil, err
	}
	return sources.Validate(config.DefaultNamespace)
}

func mustLoad(t *testing.T, stored string, args ...string) *config.Config {
	t.Helper()
	loaded, err := load(t, stored, args...)
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func wantRefusal(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want an error that says %q", err, phrase)
		}
	}
}

func TestBadFlagIsRefusedWithTheFix(t *testing.T) {
	for flags, fix := range map[string]string{
		"--shards=129":                                       "from 0 to 128",
		"--shards=1.5":                                       "whole number",
		"--shards=":                                          "whole number",
		"--shards=99999999999999999999":                      "from 0 to 128",
		"--flux-namespace=Flux_System":                       "such as",
		"--source-deployment=deployment/flux":                "bare name",
		"--shard-concurrent=-1":                              "1 or more",
		"--idle-wait=-1s":                                    "such as 10m",
		"--shard-cpu-request=fast":                           "such as 500m",
		"--shard-cpu-limit=-1":                               "such as 500m",
		"--shard-memory-request=1GB":                         "such as 512Mi",
		"--shard-memory-limit=512":                           "write the unit",
		"--shard-memory-limit=512m":                          "write the unit",
		"--shard-cpu-request=2 --shard-cpu-limit=500m":       "raise the limit",
		"--shard-memory-request=1Gi --shard-memory-limit=1G": "raise the limit",

		"--group-by=team":                           "label:<key>",
		"--group-by=label:":                         "such as label:",
		"--group-by=label:sharding.fluxcd.io/key":   "one of your own",
		"--namespace-selector=a=(":                  "such as team=a",
		"--release-selector==":                      "such as team=a",
		"--release-selector=sharding.fluxcd.io/key": "--adopt-keys",
		"--adopt-keys=tenants,shard0":               "leave it out",
		"--adopt-keys=key=tenants":                  "values alone",
		"--rebalance-threshold=-1":                  "such as 0.25",
		"--rebalance-threshold=NaN":                 "such as 0.25",

		"--fallback-after=0":                   "or never",
		"--min-shards=0 --shards=auto":         "1 <= min <= max",
		"--max-shards=129 --shards=auto":       "max <= 128",
		"--releases-per-shard=0 --shards=auto": "from 1 to",
		"--shrink-after=-1s --shards=auto":     "such as 30m",
	} {
		t.Run(flags, func(t *testing.T) {
			_, err := load(t, "", append([]string{"--shards=4"}, strings.Fields(flags)...)...)
			name, _, _ := strings.Cut(flags, "=")
			wantRefusal(t, err, name, fix)
		})
	}
}

func TestGivenFlagWinsOverTheStoredOne(t *testing.T) {
	stored := `{"shards":"4","kustomize-shards":"2","pin":"a=shard0","flux-namespace":"other","of-a-later-version":"1"}`
	loaded := mustLoad(t, stored, "--shards=3", "--pin=b=shard1")
	releases, kustomizations := loaded.Kinds[0].Settings, loaded.Kinds[1].Settings
	got := fmt.Sprintln(loaded.Namespace, releases.Shards, releases.Policy.Pins, kustomizations.Shards)
	if want := "flux-system 3 map[b:shard1] 2\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSlipIsRefusedOnlyWhereItWasGiven(t *testing.T) {
	stored := `{"shards":"1","shard-memory-limit":"512","pools":"{\"pools\":[{\"name\":\"a\",\"shards\":\"1\",\"selector\":\"a=b,a=c\"}]}"}`
	mustLoad(t, stored)
	_, err := load(t, stored, "--shard-cpu-limit=500")
	wantRefusal(t, err, "--shard-cpu-limit")
	_, err = load(t, stored, "--pools="+write(t, dataPool("selector: 'a=b,a=c'")))
	wantRefusal(t, err, "can match nothing")
}

func TestStoredPoolsNeedNoFile(t *testing.T) {
	file := write(t, "pools: [{name: default, kind: Kustomization, shards: 2}]")
	stored := mustLoad(t, "", "--pools="+file).Stored
	want := `{"kustomize-shards":"2","pools":"{\"pools\":[{\"name\":\"default\",\"kind\":\"Kustomization\",\"shards\":\"2\"}]}"}`
	if stored != want {
		t.Errorf("stored %s, want %s", stored, want)
	}
	if loaded := mustLoad(t, stored); !loaded.HasPoolsFile() || loaded.Kinds[0].Sharded || !loaded.Kinds[1].Sharded {
		t.Errorf("got %+v, want the pools, and only Kustomizations sharded", loaded)
	}
}

func TestWhatStoredFlagsCouldSupplyIsNotRefusedWithoutThem(t *testing.T) {
	for _, flag := range []string{"--pools=" + write(t, dataPool("")), "--pools=" + write(t, "pools: [{name: default, minShards: 2}]"), "--pin=team=data-shard0"} {
		sources, err := gather(t, flag)
		if err != nil {
			t.Fatal(err)
		}
		if err := sources.CheckAlone(config.DefaultNamespace); err != nil {
			t.Errorf("%s alone: %v", flag, err)
		}
		if _, err := sources.Validate(config.DefaultNamespace); err == nil {
			t.Errorf("%s is valid with nothing stored", flag)
		}
	}
}
