package install

import (
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"flux-sharder/internal/cli"
)

const (
	withMonitoring     = "--set=monitoring.podMonitor=true,monitoring.alerts=true,monitoring.dashboard=true"
	everyValue         = "--values=testdata/values.yaml"
	bothKinds          = "--set=kustomize.shards=2"
	onlyKustomizations = "--set=shards=null,kustomize.shards=2"
)

// flagsOf parses a container's arguments as the binary does, and returns the command's own flags.
func flagsOf(t *testing.T, args []string) *pflag.FlagSet {
	t.Helper()
	cmd, rest, err := cli.NewCommand(genericiooptions.IOStreams{Out: io.Discard, ErrOut: io.Discard}).Find(args)
	must(t, err)
	must(t, cmd.ParseFlags(rest))
	must(t, cmd.ValidateArgs(cmd.Flags().Args()))
	return cmd.LocalFlags()
}

func operatorFlags(t *testing.T, manifests string) *pflag.FlagSet {
	t.Helper()
	return flagsOf(t, expandedArgs(as[appsv1.Deployment](t, parse(t, manifests), "Deployment/"+name).Spec.Template.Spec.Containers[0]))
}

// expandedArgs puts the variables that have a literal value into a container's arguments, as the kubelet does.
func expandedArgs(container corev1.Container) []string {
	args := slices.Clone(container.Args)
	for _, variable := range container.Env {
		if variable.ValueFrom != nil {
			continue
		}
		for i, arg := range args {
			args[i] = strings.ReplaceAll(arg, "$("+variable.Name+")", variable.Value)
		}
	}
	return args
}

func given(flags *pflag.FlagSet) map[string]string {
	values := map[string]string{}
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			values[flag.Name] = flag.Value.String()
		}
	})
	return values
}

func TestChartPassesLint(t *testing.T) {
	t.Parallel()
	succeed(t, offline(t, "helm", "lint", "--strict", chart, everyValue))
}

func TestEveryFlagOfTheOperatorHasAValue(t *testing.T) {
	t.Parallel()
	flags := operatorFlags(t, succeed(t, templateCommand(t, everyValue)))
	want := map[string]string{
		"shards": "auto", "source-deployment": "flux", "shard-concurrent": "8",
		"shard-cpu-request": "0.5", "shard-cpu-limit": "2", "shard-memory-request": "256Mi", "shard-memory-limit": "1073741824",
		"group-by": "cozystack", "namespace-selector": "tier in (web,db)", "release-selector": "!legacy",
		"adopt-keys": "[tenants,other]", "adopt-shards": "true", "pin": "[team-a=shard2,team=b=shard0]",
		"rebalance-threshold": "0", "idle-wait": "1h30m0s", "fallback-after": "never",
		"min-shards": "2", "max-shards": "6", "releases-per-shard": "1000000", "shrink-after": "0s",
		"kustomize-shards": "auto", "kustomize-source-deployment": "flux", "kustomize-shard-concurrent": "3",
		"kustomize-shard-cpu-request": "100m", "kustomize-shard-cpu-limit": "1", "kustomize-shard-memory-request": "128Mi", "kustomize-shard-memory-limit": "2Gi",
		"kustomize-group-by": "cluster", "kustomize-namespace-selector": "tier", "kustomize-selector": "app!=legacy",
		"kustomize-adopt-keys": "[mine]", "kustomize-pin": "[team-b=data-shard0]",
		"kustomize-min-shards": "3", "kustomize-max-shards": "5", "kustomizations-per-shard": "50",
		"pools": "/etc/flux-sharder/pools.yaml", "log-level": "debug", "log-encoding": "console",
		"flux-namespace": "$(RUNTIME_NAMESPACE)", "enable-leader-election": "true",
	}
	if diff := cmp.Diff(want, given(flags)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	// The pod's ports count on the defaults of these.
	fixed := map[string]string{"metrics-addr": ":8080", "health-addr": ":9440", "pprof-addr": "0"}
	flags.VisitAll(func(flag *pflag.Flag) {
		if value, ok := fixed[flag.Name]; !flag.Changed && !flag.Hidden && (!ok || value != flag.DefValue) {
			t.Errorf("the chart has no value for --%s", flag.Name)
		}
	})
}

func TestZeroShardsIsACountAndExtraArgsWin(t *testing.T) {
	t.Parallel()
	got := given(operatorFlags(t, template(t, "--set=shards=0,rebalanceThreshold=0.5,logLevel=info,extraArgs={--log-level=trace}")))
	want := map[string]string{
		"shards": "0", "rebalance-threshold": "0.5", "log-level": "trace",
		"flux-namespace": "$(RUNTIME_NAMESPACE)", "enable-leader-election": "true",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	t.Parallel()
	refuse(t, templateCommand(t), "--set shards=4")
	for _, value := range []string{
		"shards=many", "shards=-1", "shards=129", "shardz=2", "groupBy=tenant", "idleWait=10", "fallbackAfter=soon",
		"shardMemoryLimit=1GB", "adoptKeys={it's}", "pins.team-a=2", "logLevel=warn",
		"shardMemoryLimit=512", "shardMemoryRequest=512m", "shardMemoryLimit=512Ki", "shardMemoryLimit=0.5Mi", "resources.limits.memory=256",
		"sourceDeployment=deploy/flux", "groupBy=label:a b", "adoptKeys={shard1}", "fallbackAfter=0s", "maxShards=129", "releasesPerShard=1000001",
		"releaseSelector=!sharding.fluxcd.io/key",
		"kustomize.shards=many", "kustomize.shardz=2", "kustomize.groupBy=cozystack", "kustomize.shardMemoryLimit=512", "kustomize.selector=a b",
	} {
		key, _, _ := strings.Cut(strings.ReplaceAll(value, ".", "="), "=")
		refuse(t, templateCommand(t, "--set=shards=4", "--set="+value), key)
	}
}

func TestOperatorRefusesTheValuesThatTheChartLeavesToIt(t *testing.T) {
	t.Parallel()
	for value, says := range map[string]string{
		"minShards=3,maxShards=2,shards=auto":                               "not a range",
		"kustomize.minShards=3,kustomize.maxShards=2,kustomize.shards=auto": "not a range",
		"pins.team-a=data-shard0":                                           "data-shard0",
	} {
		manifests := succeed(t, templateCommand(t, "--set=shards=4", "--set="+value))
		args := as[appsv1.Deployment](t, parse(t, manifests), "Deployment/"+name).Spec.Template.Spec.Containers[0].Args
		cmd := cli.NewCommand(genericiooptions.NewTestIOStreamsDiscard())
		// With a kubeconfig that does not exist, an operator that took the flags would reach no cluster.
		cmd.SetArgs(append(args, "--kubeconfig="+filepath.Join(t.TempDir(), "absent")))
		if err := cmd.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: the operator says %v, want %q", value, err, says)
		}
	}
}

func TestMemoryWithAUnitIsAccepted(t *testing.T) {
	t.Parallel()
	for _, memory := range []string{"0", "512Mi", "1.5Gi", "0.5G", "500M", "524288Ki", "1e9"} {
		if got := given(operatorFlags(t, template(t, "--set-string=shardMemoryLimit="+memory)))["shard-memory-limit"]; got != memory {
			t.Errorf("shardMemoryLimit=%s became %q", memory, got)
		}
	}
}

func TestHookAsksForNoLogsWhichPanicsHelmController(t *testing.T) {
	t.Parallel()
	if policy, ok := as[batchv1.Job](t, parse(t, template(t)), "Job/"+hookName).Annotations["helm.sh/hook-output-log-policy"]; ok {
		t.Errorf("the hook has the log policy %q", policy)
	}
}

func TestSelectorsMatchTheOperatorAndNotTheHook(t *testing.T) {
	t.Parallel()
	all := parse(t, template(t, everyValue))
	operator := as[appsv1.Deployment](t, all, "Deployment/"+name).Spec.Template.Labels
	hook := as[batchv1.Job](t, all, "Job/"+hookName).Spec.Template.Labels
	for _, kind := range []string{"Deployment", "PodDisruptionBudget", "PodMonitor", "NetworkPolicy"} {
		if selector := selectorOf(t, all, kind+"/"+name); !selector.Matches(labels.Set(operator)) || selector.Matches(labels.Set(hook)) {
			t.Errorf("the %s selects %s; the operator has %v and the hook %v", kind, selector, operator, hook)
		}
	}
}

func selectorOf(t *testing.T, all objects, id string) labels.Selector {
	t.Helper()
	spec := as[struct {
		Spec struct {
			Selector    *metav1.LabelSelector `json:"selector"`
			PodSelector *metav1.LabelSelector `json:"podSelector"`
		} `json:"spec"`
	}](t, all, id).Spec
	if spec.Selector == nil {
		spec.Selector = spec.PodSelector
	}
	selector, err := metav1.LabelSelectorAsSelector(spec.Selector)
	must(t, err)
	return selector
}

func TestHookEndsBeforeHelmGivesUp(t *testing.T) {
	t.Parallel()
	job := as[batchv1.Job](t, parse(t, template(t)), "Job/"+hookName).Spec
	timeout, err := flagsOf(t, job.Template.Spec.Containers[0].Args).GetDuration("timeout")
	must(t, err)
	const helmTimeout = 5 * time.Minute
	if order := []time.Duration{time.Second, timeout, time.Duration(*job.ActiveDeadlineSeconds) * time.Second, helmTimeout}; !slices.IsSorted(order) {
		t.Errorf("the drain's timeout, the Job's deadline and helm's timeout are out of order: %v", order[1:])
	}
}

func TestShardsCannotPreemptTheOperatorOrItsHook(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{"shards=4": "system-cluster-critical", "priorityClassName=high": "high", "priorityClassName=null": ""} {
		all := parse(t, template(t, "--set="+values))
		operator := as[appsv1.Deployment](t, all, "Deployment/"+name).Spec.Template.Spec.PriorityClassName
		hook := as[batchv1.Job](t, all, "Job/"+hookName).Spec.Template.Spec.PriorityClassName
		if operator != want || hook != want {
			t.Errorf("with %s the operator has the class %q and the hook %q, want %q", values, operator, hook, want)
		}
	}
}
