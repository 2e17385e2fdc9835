package cluster_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	keyLabel = "sharding.fluxcd.io/key"
	// clusterKinds and namespacedKinds are those of all that the manifests, Helm and the operator create.
	clusterKinds    = "clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings"
	namespacedKinds = "deployments,pods,jobs,services,leases,configmaps,secrets,serviceaccounts,roles,rolebindings,networkpolicies,poddisruptionbudgets"
)

var (
	operatorPods = client.MatchingLabels{"app.kubernetes.io/name": "flux-sharder", "app.kubernetes.io/component": "operator"}
	shardPods    = client.MatchingLabels{"sharding.fluxcd.io/role": "shard"}
)

// kind is one that can be sharded.
type kind struct {
	schema.GroupVersionKind
	controller string
}

var (
	helm      = kind{schema.GroupVersionKind{Group: "helm.toolkit.fluxcd.io", Version: "v2", Kind: "HelmRelease"}, "helm-controller"}
	kustomize = kind{schema.GroupVersionKind{Group: "kustomize.toolkit.fluxcd.io", Version: "v1", Kind: "Kustomization"}, "kustomize-controller"}
	kinds     = []kind{helm, kustomize}
)

func (k kind) shard(key string) string { return k.controller + "-" + key }

// keys has those of all objects in the cluster, by namespace/name.
func (s site) keys(k kind) map[string]string {
	objects, keys := &metav1.PartialObjectMetadataList{}, map[string]string{}
	objects.SetGroupVersionKind(k.GroupVersion().WithKind(k.Kind + "List"))
	for _, o := range list[*metav1.PartialObjectMetadata](s, objects, "", nil) {
		if key, ok := o.Labels[keyLabel]; ok {
			keys[o.Namespace+"/"+o.Name] = key
		}
	}
	return keys
}

func (s site) key(k kind, tenant string) string { return s.keys(k)[tenant+"/app"] }

// layout has the keys of each kind's shards, in order.
type layout map[kind][]string

var twoShards = []string{"shard0", "shard1"}

// waitSharded waits until these shards have the tenants' objects and no others, and none is empty.
func (s site) waitSharded(want layout) {
	s.Helper()
	s.until("the objects are on their shards", func() (err error) {
		for _, k := range kinds {
			keys := s.keys(k)
			used := slices.Compact(slices.Sorted(maps.Values(keys)))
			all := len(keys) == len(tenants) && !slices.ContainsFunc(tenants, func(tenant string) bool { return keys[tenant+"/app"] == "" })
			err = errors.Join(err, unless(slices.Equal(used, want[k]) && (all || want[k] == nil), "the keys of %ss are %v", k.Kind, keys))
		}
		return err
	})
	s.until("status finds all well", s.settled)
}

// status is a part of that command's JSON.
type status struct {
	PendingMoves int
	Rollout      *struct{ Done, Total int }
	Shards       []struct{ Shard, State string }
	// Kustomizations has the same for the second kind.
	Kustomizations *status
}

func (s site) settled() error {
	out, err := try(nil, s.binary, "status", "-o", "json")
	if err != nil {
		return err
	}
	all := &status{}
	s.must(json.Unmarshal([]byte(out), all))
	for st := all; st != nil; st = st.Kustomizations {
		err = errors.Join(err, unless(st.PendingMoves == 0 && (st.Rollout == nil || st.Rollout.Done == st.Rollout.Total), "%d moves are pending, and the rollout is at %v", st.PendingMoves, st.Rollout))
		for _, row := range st.Shards {
			err = errors.Join(err, unless(row.State == "Live" || row.State == "Ready", "%s is %s", row.Shard, row.State))
		}
	}
	return err
}

// leader returns the name of the operator's pod that holds its Lease.
func (s site) leader() string {
	var lease coordinationv1.Lease
	s.must(s.get(fluxNamespace, "flux-sharder-leader-election", &lease))
	pod, _, _ := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
	return pod
}

// shardProcesses changes whenever a shard's process does.
func (s site) shardProcesses() map[string]int32 {
	restarts := map[string]int32{}
	for _, pod := range s.pods(shardPods) {
		restarts[pod.Name] = restartsOf(pod)
	}
	return restarts
}

func restartsOf(pod *corev1.Pod) (n int32) {
	for _, c := range pod.Status.ContainerStatuses {
		n += c.RestartCount
	}
	return n
}

// traces has a line for each thing that an operator or a shard has left in the cluster.
func (s site) traces() (found string) {
	// A shard's Lease has a hash for a name, so its holder gives it away.
	columns := "-o=custom-columns=KIND:.kind,NAME:.metadata.name,HOLDER:.spec.holderIdentity"
	for line := range strings.Lines(s.kubectl("-n", fluxNamespace, "get", namespacedKinds+",helmreleases,"+clusterKinds, "--no-headers", columns)) {
		if strings.Contains(line, "flux-sharder") || strings.Contains(line, "-shard") {
			found += line
		}
	}
	for _, k := range kinds {
		for name, key := range s.keys(k) {
			found += fmt.Sprintf("%s %s has the key %s\n", k.Kind, name, key)
		}
	}
	return found
}

func (s site) expectNoTrace() {
	s.Helper()
	s.until("nothing of the operator is left", func() error {
		found := s.traces()
		return unless(found == "", "there is:\n%s", found)
	})
}

// sweepAfterwards removes the operator by force, if the test fails or ends before it has removed it properly.
func (s site) sweepAfterwards() {
	s.Cleanup(func() {
		if s.fluxIsGone || s.traces() == "" {
			return
		}
		for _, command := range []string{
			`kubectl -n flux-system patch helmrelease flux-sharder --type=merge -p {"spec":{"suspend":true}}`,
			"kubectl -n flux-system delete deployment/flux-sharder job/flux-sharder-drain --cascade=foreground --ignore-not-found",
			s.binary + " drain --all --timeout=" + patience.String(),
			"kubectl -n flux-system delete helmrelease/flux-sharder ocirepository/flux-sharder --ignore-not-found",
			"kubectl -n flux-system delete " + namespacedKinds + "," + clusterKinds + " -l app.kubernetes.io/name=flux-sharder",
			"kubectl -n flux-system delete secrets -l owner=helm,name=flux-sharder",
		} {
			// Each may find nothing to do. What counts is what is left.
			_, _ = try(nil, strings.Fields(command)...)
		}
		s.expectEqual("what the cleanup left", "", s.traces())
	})
}
