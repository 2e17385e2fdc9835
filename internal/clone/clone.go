package clone

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/events"
	"flux-sharder/internal/object"
)

// Options are the ways in which shards differ from the main controller by choice.
type Options struct {
	Pool object.Pool
	// Concurrent is the number of workers in each shard; 0 inherits it.
	Concurrent int
	// Resources overrides one inherited value with each entry.
	Resources corev1.ResourceRequirements
	// PodPatch is a strategic merge patch of the pod template, as JSON.
	PodPatch []byte
	// Placeholders means that others keep writing a placeholder over the key.
	Placeholders bool
}

// Surroundings is what cloning needs to know of the cluster.
type Surroundings struct {
	// Services are those of Flux's namespace. Ours are ignored.
	Services []corev1.Service
	// APIServerIP is the cluster IP of the kubernetes Service. If it is "",
	// the kubelet fills it in when a shard starts.
	APIServerIP string
}

// Address is a place where shards fetch artifacts or send alerts.
type Address struct {
	Purpose string `json:"purpose"`
	Address string `json:"address"`
	// Service is the Service in Flux's namespace that Address names, if any.
	Service string `json:"service,omitempty"`
	// Created says that the Service is Template.Service.
	Created bool `json:"created"`
}

// Template is what all shards of one main controller have in common.
type Template struct {
	// Revision is a hash of the pod template. It is the same for every shard,
	// and changes exactly when shards have to roll.
	Revision string
	// Service leads shards to the main controller's pod. It is nil if none is needed.
	Service *corev1.Service
	// Addresses are those that the main controller's Deployment shows. In a standard
	// install, where artifacts come from is known only to source-controller.
	Addresses []Address

	// first is the shard with the pool's first key. The others are copies of it.
	first *appsv1.Deployment
	// unpatched is the pod as cloning made it, before a pool's patch.
	unpatched *corev1.PodTemplateSpec
	program   *Program
	main      *Main
	// selectorArg is the index of --watch-label-selector in the container's args.
	selectorArg int
	// needsMainPod says that some address leads to the main controller's pod.
	needsMainPod bool
}

// Clone derives the shards of m. It returns either a Template or every
// error that stands in the way of one.
func Clone(m *Main, around Surroundings, opts Options) (*Template, []events.Event) {
	original, line := m.container()
	first := opts.Pool.Key(0)
	ours := m.program.ServiceName(opts.Pool)
	services := m.program.installServices(around.Services, m.Deployment.Namespace)
	routes := newRouter(m, services, ours)
	own := original.DeepCopy()
	own.Env = routes.routeArtifacts(line.env)
	routes.routeEvents(&line)
	routes.checkProxies(line.env)

	metricsPort := openPorts(own, &line)
	line.set(flagSelector, m.ShardSelector(first))
	line.set(flagConcurrent, strconv.Itoa(cmp.Or(opts.Concurrent, m.Workers)))
	line.set(flagLeaderElection, "true")
	if m.Cancels(opts) {
		line.set(flagFeatureGates, cancelGate+"=false")
	}
	own.Command = line.command
	own.Args = line.args()

	resourceProblems := m.overrideResources(&own.Resources, opts)
	podLabels, labelProblems := m.shardPodLabels(services, first)
	problems := slices.Concat(m.checkSelectorWorks(), routes.problems, resourceProblems, labelProblems)
	if len(problems) > 0 {
		return nil, problems
	}

	pod := isolatePod(&m.Deployment.Spec.Template.Spec, own, opts, routes.rerouted)
	for _, c := range containersOf(pod) {
		leaveHostNetwork(c, m.Deployment.Spec.Template.Spec.HostNetwork, routes.directHosts, around.APIServerIP)
	}
	schedule(pod, m.Deployment, podLabels)
	extendGracePeriod(pod)
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: podLabels, Annotations: shardPodAnnotations(m.Deployment, pod, metricsPort)},
		Spec:       *pod,
	}
	unpatched := template.DeepCopy()
	err := m.patchPod(&template, opts.PodPatch, services)
	if err == nil {
		err = m.waitBeforeStopping(&template)
	}
	if err != nil {
		return nil, []events.Event{m.program.Say.BadPodPatch(m.Deployment, opts.Pool.Name(), err)}
	}
	t := &Template{
		Revision:     hash(&template, 5),
		Service:      routes.service(podLabels),
		Addresses:    routes.addresses,
		selectorArg:  slices.Index(own.Args, m.selectorArg(first)),
		unpatched:    unpatched,
		main:         m,
		program:      m.program,
		needsMainPod: routes.rerouted,
	}
	t.first = firstShard(m.Deployment, &template, t.Revision)
	return t, nil
}

// shardContainer returns the container that runs the controller in a shard.
func (t *Template) shardContainer() *corev1.Container {
	return &t.first.Spec.Template.Spec.Containers[0]
}

// SourceRevision is a hash of what the shards of all pools have in common: the main controller, and the options
// that the flags give.
func SourceRevision(m *Main, around Surroundings, shared Options) string {
	var common struct {
		Revision string
		Options  Options
	}
	common.Options = shared
	// The flags alone need not fit the main controller, as a pool may override them.
	if plain, _ := Clone(m, around, Options{}); plain != nil {
		common.Revision = plain.Revision
	}
	return hash(common, 5)
}

// cancelGate makes a controller cancel a running action whenever its object is queued,
// as it is when a key goes and comes back.
const cancelGate = "CancelHealthCheckOnNewRevision"

// Cancels reports whether a placeholder key would make a copy of the main controller cancel actions.
func (m *Main) Cancels(opts Options) bool {
	_, line := m.container()
	enabled := false
	for _, word := range line.flags[flagFeatureGates] {
		gates := strings.TrimPrefix(word, "--"+flagFeatureGates+"=")
		for gate := range strings.SplitSeq(gates, ",") {
			name, value, _ := strings.Cut(gate, "=")
			if strings.TrimSpace(name) == cancelGate {
				enabled, _ = strconv.ParseBool(strings.TrimSpace(value))
			}
		}
	}
	return enabled && opts.Placeholders
}

// Deployment returns the shard for a key, which the caller may change.
func (t *Template) Deployment(key string) *appsv1.Deployment {
	d := t.first.DeepCopy()
	rename(d, t.program.ShardName(key))
	d.Spec.Template.Spec.Containers[0].Args[t.selectorArg] = t.main.selectorArg(key)
	return d
}

// rename gives a shard its name, and the label by which it selects its pod.
func rename(shard *appsv1.Deployment, name string) {
	shard.Name = name
	shard.Labels[nameLabel] = name
	shard.Spec.Selector.MatchLabels[nameLabel] = name
	shard.Spec.Template.Labels[nameLabel] = name
}

// Copy returns the shard for a key that has the pod template of another shard, or nil if that one was not made by us.
func (p *Program) Copy(from *appsv1.Deployment, key string) *appsv1.Deployment {
	c, _ := p.Inspect(&from.Spec.Template.Spec)
	ourSelector := &metav1.LabelSelector{MatchLabels: map[string]string{nameLabel: from.Name}}
	if c == nil || len(c.Keys()) != 1 || !equality.Semantic.DeepEqual(from.Spec.Selector, ourSelector) {
		return nil
	}
	template := from.Spec.Template.DeepCopy()
	args := template.Spec.Containers[p.controllerIndex(&template.Spec)].Args
	i := slices.Index(args, c.selectorArg(c.Keys()[0]))
	if i < 0 {
		return nil
	}
	args[i] = c.selectorArg(key)
	d := firstShard(from, template, from.Annotations[RevisionAnnotation])
	rename(d, p.ShardName(key))
	return d
}

// firstShard returns a Deployment with no name yet. It has no owner, because shards must outlive
// a main Deployment that is recreated.
func firstShard(main *appsv1.Deployment, template *corev1.PodTemplateSpec, revision string) *appsv1.Deployment {
	annotations := inheritable(main.Annotations)
	annotations[RoleLabel] = roleShard
	annotations[pruneAnnotation] = "disabled"
	annotations[RevisionAnnotation] = revision
	return &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Namespace: main.Namespace, Labels: shardLabels(main.Labels, main), Annotations: annotations},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(1)),
			// A second pod would only wait for the first one's Lease.
			Strategy:                appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
			Selector:                &metav1.LabelSelector{MatchLabels: map[string]string{}},
			Template:                *template,
			RevisionHistoryLimit:    new(int32(10)),
			ProgressDeadlineSeconds: new(int32(600)),
		},
	}
}

func hash(value any, bytes int) string {
	encoded, _ := json.Marshal(value) // API types always encode.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:bytes])
}

// RestartedAt is what `kubectl rollout restart` sets on a pod template. On a shard it is no drift.
const RestartedAt = "kubectl.kubernetes.io/restartedAt"

// TemplateHash identifies a Deployment's pod template.
func TemplateHash(d *appsv1.Deployment) string {
	template := d.Spec.Template
	template.Annotations = maps.Clone(template.Annotations)
	delete(template.Annotations, RestartedAt)
	return hash(&template, 8)
}
