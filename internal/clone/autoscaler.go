package clone

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"flux-sharder/internal/events"
)

// verticalAutoscaler is the part of a VerticalPodAutoscaler that says what it does to a container.
type verticalAutoscaler struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		TargetRef struct {
			Kind string `json:"kind"`
			Name string `json:"name"`
		} `json:"targetRef"`
		UpdatePolicy struct {
			UpdateMode string `json:"updateMode"`
		} `json:"updatePolicy"`
		ResourcePolicy struct {
			ContainerPolicies []containerPolicy `json:"containerPolicies"`
		} `json:"resourcePolicy"`
	} `json:"spec"`
	Status struct {
		Recommendation struct {
			ContainerRecommendations []struct {
				ContainerName string              `json:"containerName"`
				Target        corev1.ResourceList `json:"target"`
			} `json:"containerRecommendations"`
		} `json:"recommendation"`
	} `json:"status"`
}

type containerPolicy struct {
	ContainerName    string `json:"containerName"`
	Mode             string `json:"mode"`
	ControlledValues string `json:"controlledValues"`
}

// policyFor returns the policy that names a container, or else the one for all.
func (v *verticalAutoscaler) policyFor(container string) containerPolicy {
	policies := v.Spec.ResourcePolicy.ContainerPolicies
	for _, name := range []string{container, "*"} {
		if i := slices.IndexFunc(policies, func(p containerPolicy) bool { return p.ContainerName == name }); i >= 0 {
			return policies[i]
		}
	}
	return containerPolicy{}
}

func (v *verticalAutoscaler) sizes(m *Main) bool {
	target := v.Spec.TargetRef
	return v.Kind == "VerticalPodAutoscaler" && (v.Namespace == "" || v.Namespace == m.Deployment.Namespace) &&
		target.Kind == "Deployment" && target.Name == m.Deployment.Name &&
		v.Spec.UpdatePolicy.UpdateMode != "Off" && v.policyFor(m.Container).Mode != "Off"
}

// recommended returns what the autoscaler gives a container. It keeps each limit in its ratio to the request.
func (v *verticalAutoscaler) recommended(c *corev1.Container) corev1.ResourceRequirements {
	sized := corev1.ResourceRequirements{Limits: corev1.ResourceList{}}
	for _, r := range v.Status.Recommendation.ContainerRecommendations {
		if r.ContainerName == c.Name {
			sized.Requests = r.Target
		}
	}
	for name, target := range sized.Requests {
		limit, limited := c.Resources.Limits[name]
		if !limited || v.policyFor(c.Name).ControlledValues == "RequestsOnly" {
			continue
		}
		ratio := 1.0
		if request := c.Resources.Requests[name]; !request.IsZero() {
			ratio = limit.AsApproximateFloat64() / request.AsApproximateFloat64()
		}
		sized.Limits[name] = *resource.NewMilliQuantity(int64(float64(target.MilliValue())*ratio), target.Format)
	}
	return sized
}

// checkAutoscalers warns of a VerticalPodAutoscaler that gives the main controller more than the shards get.
func (t *Template) checkAutoscalers(objects []map[string]any) []events.Event {
	own, _ := t.main.container()
	for _, object := range objects {
		var v verticalAutoscaler
		if runtime.DefaultUnstructuredConverter.FromUnstructured(object, &v) != nil || !v.sizes(t.main) {
			continue
		}
		sized := v.recommended(own)
		flags := t.flagsFor(sized)
		// With no recommendation to go by, any resources that were chosen for the shards will do.
		inherited := equality.Semantic.DeepEqual(own.Resources, t.shardContainer().Resources)
		mayBeTooSmall := len(sized.Requests) == 0 && inherited
		if len(flags) > 0 || mayBeTooSmall {
			return []events.Event{t.program.Say.MainIsResized(t.main.Deployment, "VerticalPodAutoscaler "+v.Name, flags)}
		}
	}
	return nil
}

// CheckMainPod warns if the main controller's pod has more resources than both its template and the shards,
// as when an autoscaler sizes it.
func (t *Template) CheckMainPod(pod *corev1.Pod) []events.Event {
	own, _ := t.main.container()
	running := containerNamed(&pod.Spec, own.Name)
	if running == nil {
		return nil
	}
	raised := corev1.ResourceRequirements{
		Requests: above(running.Resources.Requests, own.Resources.Requests),
		Limits:   above(running.Resources.Limits, own.Resources.Limits),
	}
	if flags := t.flagsFor(raised); len(flags) > 0 {
		return []events.Event{t.program.Say.MainIsResized(t.main.Deployment, "something such as a VerticalPodAutoscaler", flags)}
	}
	return nil
}

// above returns the amounts that are larger than those of base.
// What base lacks is left out, as a default holds for shards too.
func above(amounts, base corev1.ResourceList) corev1.ResourceList {
	larger := corev1.ResourceList{}
	for name, amount := range amounts {
		if least, set := base[name]; set && amount.Cmp(least) > 0 {
			larger[name] = amount
		}
	}
	return larger
}

// flagsFor returns the flags that raise the shards to some resources. A value that was chosen for them is left as it is.
func (t *Template) flagsFor(wanted corev1.ResourceRequirements) []string {
	own, _ := t.main.container()
	shard := t.shardContainer().Resources
	var flags []string
	add := func(name corev1.ResourceName, what string, wanted, inherited, has corev1.ResourceList) {
		amount := wanted[name]
		current := has[name]
		if current.Equal(inherited[name]) && amount.Cmp(current) > 0 {
			flags = append(flags, fmt.Sprintf("--%sshard-%s-%s=%s", t.program.Say.Prefix, name, what, &amount))
		}
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceMemory, corev1.ResourceCPU} {
		add(name, "request", wanted.Requests, own.Resources.Requests, shard.Requests)
		add(name, "limit", wanted.Limits, own.Resources.Limits, shard.Limits)
	}
	return flags
}
