package install

import (
	"bytes"
	"os/exec"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/lab"
)

const hookName = name + "-drain"

// site is a cluster with Flux and nothing of flux-sharder. It has no kubelet for
// the chart's pods, so its methods run their arguments under their service account.
type site struct {
	*lab.Lab
	t *testing.T
}

func newSite(t *testing.T, options ...lab.Option) site {
	t.Helper()
	s := site{lab.New(t, options...), t}
	for _, object := range parse(t, succeed(t, offline(t, "kustomize", "build", config+"/rbac"))) {
		if object.GetNamespace() != "" {
			object.SetNamespace(s.Namespace)
		}
		s.Delete(object)
	}
	succeed(t, s.kubectl("delete", "--ignore-not-found", "--filename="+config+"/kustomizations/confine-operator.yaml"))
	return s
}

func (s site) helm(args ...string) *exec.Cmd {
	s.t.Helper()
	return command(s.t, s.Cluster.Kubeconfig, "helm", append([]string{"--namespace=" + s.Namespace}, args...)...)
}

func (s site) kubectl(args ...string) *exec.Cmd {
	s.t.Helper()
	return command(s.t, s.Cluster.Kubeconfig, "kubectl", args...)
}

func (s site) install(args ...string) {
	s.t.Helper()
	succeed(s.t, s.helm(append([]string{"install", name, chart, "--set=shards=2"}, args...)...))
}

// find reads an object of Flux's namespace, and reports whether it exists.
func (s site) find(name string, into client.Object) bool {
	s.t.Helper()
	err := s.Client.Get(s.t.Context(), client.ObjectKey{Namespace: s.Namespace, Name: name}, into)
	s.Must(client.IgnoreNotFound(err))
	return err == nil
}

// cli runs flux-sharder as an administrator. It must succeed and print each of the texts.
func (s site) cli(line string, texts ...string) {
	s.t.Helper()
	result := s.CLI(strings.Fields(line)...)
	if result.Code != 0 || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(result.Stdout, text) }) {
		s.t.Fatalf("flux-sharder %s: want exit 0 and %q, got exit %d:\n%s%s", line, texts, result.Code, result.Stdout, result.Stderr)
	}
}

// argsOf returns a pod's arguments as a kubelet expands them, with stand-ins for its volumes, and a kubeconfig for its service account.
func (s site) argsOf(pod corev1.PodSpec) []string {
	s.t.Helper()
	container := pod.Containers[0]
	variables := mount(s.t, pod, func(name string) *corev1.ConfigMap {
		files := &corev1.ConfigMap{}
		s.find(name, files)
		return files
	})
	for _, env := range container.Env {
		if from := env.ValueFrom; from != nil && from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace" {
			variables = append(variables, "$("+env.Name+")", s.Namespace)
		}
	}
	var args []string
	for _, arg := range expandedArgs(container) {
		if strings.Contains(arg, "-addr") {
			s.t.Fatalf("%s would replace a loopback address", arg)
		}
		args = append(args, strings.NewReplacer(variables...).Replace(arg))
	}
	kubeconfig, err := s.Cluster.ServiceAccountKubeconfig(s.t.Context(), s.Namespace, pod.ServiceAccountName)
	s.Must(err)
	return append(args, "--kubeconfig="+kubeconfig)
}

// startReplica runs one pod of the installed Deployment, and waits until it is ready.
func (s site) startReplica() *lab.Operator {
	s.t.Helper()
	var deployment appsv1.Deployment
	if !s.find(name, &deployment) {
		s.t.Fatal("the operator is not installed")
	}
	args := s.argsOf(deployment.Spec.Template.Spec)
	if args[0] != "run" {
		s.t.Fatalf("the Deployment runs %q", args)
	}
	operator := s.Operator(args[1:]...)
	s.Eventually("the operator is ready", operator.Ready)
	return operator
}

// uninstall runs helm uninstall and its hook. It returns the hook's result, and whether helm succeeded.
func (s site) uninstall() (hook lab.Result, ok bool) {
	s.t.Helper()
	var earlier batchv1.Job
	s.find(hookName, &earlier)
	var out bytes.Buffer
	helm := s.helm("uninstall", name, "--timeout="+lab.Patience.String())
	helm.Stdout, helm.Stderr = &out, &out
	s.Must(helm.Start())
	hook = s.runHook(&earlier)
	err := helm.Wait()
	s.t.Logf("helm uninstall:\n%s", &out)
	return hook, err == nil
}

// runHook waits for a Job other than the last one, runs it, and leaves it in last.
func (s site) runHook(last *batchv1.Job) lab.Result {
	s.t.Helper()
	earlier := last.UID
	s.Eventually("the hook's Job is created", func() bool {
		*last = batchv1.Job{}
		return s.find(hookName, last) && last.UID != earlier
	})
	hook := s.CLI(s.argsOf(last.Spec.Template.Spec)...)
	s.t.Logf("the hook exited with %d:\n%s%s", hook.Code, hook.Stdout, hook.Stderr)
	s.finish(last, hook.Code == 0)
	return hook
}

// finish gives the hook's Job the status that the Job controller would.
func (s site) finish(job *batchv1.Job, succeeded bool) {
	s.t.Helper()
	now := metav1.Now()
	job.Status = batchv1.JobStatus{StartTime: &now, Failed: 1}
	conditions := []batchv1.JobConditionType{batchv1.JobFailureTarget, batchv1.JobFailed}
	if succeeded {
		job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Succeeded: 1}
		conditions = []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete}
	}
	for _, kind := range conditions {
		job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: kind, Status: corev1.ConditionTrue})
	}
	s.Must(s.Client.Status().Update(s.t.Context(), job))
}

// inventory lists the objects of every kind that flux-sharder or its manifests create.
func (s site) inventory() []string {
	s.t.Helper()
	return strings.Fields(succeed(s.t, s.kubectl("get", "--namespace="+s.Namespace, "--output=name",
		"deployments,pods,jobs,services,configmaps,secrets,leases,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,"+
			"poddisruptionbudgets,resourcequotas,networkpolicies,validatingadmissionpolicies,validatingadmissionpolicybindings")))
}
