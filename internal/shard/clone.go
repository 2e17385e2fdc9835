package shard

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Options are the ways in which shards differ from the source by choice.
type Options struct {
	// Concurrent is the number of workers in each shard; 0 inherits it.
	Concurrent int
	// Resources overrides one inherited value with each entry.
	Resources corev1.ResourceRequirements
}

// Surroundings is what cloning needs to know of the cluster.
type Surroundings struct {
	// Services are those of Flux's namespace. The one called ServiceName is ignored.
	Services []corev1.Service
	// APIServerIP is the cluster IP of the kubernetes Service. If it is "",
	// the kubelet fills it in when a shard starts.
	APIServerIP string
}

// Address is a place where shards fetch charts or send alerts.
type Address struct {
	Purpose string `json:"purpose"`
	Address string `json:"address"`
	// Service is the Service in Flux's namespace that Address names, if any.
	Service string `json:"service,omitempty"`
	// Created says that the Service is Template.Service.
	Created bool `json:"created"`
}

// Template is what all shards of one source have in common.
type Template struct {
	// Revision is a hash of the pod template. It is the same for every shard,
	// and changes exactly when shards have to roll.
	Revision string
	// Service leads shards to the source's pod. It is nil if none is needed.
	Service *corev1.Service
	// Addresses are those that the source's Deployment shows. In a standard
	// install, where charts come from is known only to source-controller.
	Addresses []Address

	first *appsv1.Deployment
	// selectorArg is the index of --watch-label-selector in the container's args.
	selectorArg int
	// needsSourcePod says that some address leads to the source's pod.
	needsSourcePod bool
}

// Clone derives the shards of src. It returns either a Template or every
// Problem that stands in the way of one.
func Clone(src *Source, around Surroundings, opts Options) (*Template, []Problem) {
	index, original := src.container()
	line, err := readCommandLine(original)
	if index < 0 {
		err = errors.New("no container runs it")
	}
	if err != nil {
		return nil, []Problem{unreadable(src.Deployment, err)}
	}
	services := installServices(around.Services, src.Deployment.Namespace)
	routes := newRouter(src, services)
	main := original.DeepCopy()
	main.Env = routes.routeArtifacts(line.env)
	routes.routeEvents(&line)
	routes.checkProxies(line.env)

	metricsPort := openPorts(main, &line)
	line.set(flagSelector, Selector(Key(0)))
	line.set(flagConcurrent, strconv.Itoa(cmp.Or(opts.Concurrent, src.Workers)))
	line.set(flagLeaderElection, "true")
	main.Command, main.Args = line.command, line.args()

	resourceProblems := overrideResources(&main.Resources, opts.Resources)
	podLabels, labelProblems := shardPodLabels(src.Deployment, services)
	if problems := slices.Concat(routes.problems, resourceProblems, labelProblems); len(problems) > 0 {
		return nil, problems
	}

	pod := isolatePod(&src.Deployment.Spec.Template.Spec, main, opts)
	for _, c := range containersOf(pod) {
		leaveHostNetwork(c, append(routes.directHosts, cmp.Or(around.APIServerIP, apiServerReference)))
	}
	schedule(pod, src.Deployment, podLabels)
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: podLabels, Annotations: shardPodAnnotations(src.Deployment, pod, metricsPort)},
		Spec:       *pod,
	}
	t := &Template{
		Revision:       revision(&template),
		Service:        routes.service(podLabels),
		Addresses:      routes.addresses,
		selectorArg:    slices.Index(main.Args, selectorArg(0)),
		needsSourcePod: routes.rerouted,
	}
	t.first = firstShard(src.Deployment, &template, t.Revision)
	return t, nil
}

// Deployment returns shard i, which the caller may change.
func (t *Template) Deployment(i int) *appsv1.Deployment {
	d := t.first.DeepCopy()
	d.Name = Name(i)
	d.Labels[nameLabel] = d.Name
	d.Spec.Selector.MatchLabels[nameLabel] = d.Name
	d.Spec.Template.Labels[nameLabel] = d.Name
	d.Spec.Template.Spec.Containers[0].Args[t.selectorArg] = selectorArg(i)
	return d
}

func selectorArg(i int) string { return "--" + flagSelector + "=" + Selector(Key(i)) }

// firstShard has no owner: shards must outlive a source that is recreated.
func firstShard(source *appsv1.Deployment, template *corev1.PodTemplateSpec, revision string) *appsv1.Deployment {
	annotations := inheritable(source.Annotations)
	maps.Copy(annotations, map[string]string{RoleLabel: roleShard, pruneAnnotation: "disabled", RevisionAnnotation: revision})
	return &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Namespace: source.Namespace, Labels: shardLabels(source.Labels, source), Annotations: annotations},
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

func revision(template *corev1.PodTemplateSpec) string {
	encoded, _ := json.Marshal(template) // API types always encode
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:5])
}
