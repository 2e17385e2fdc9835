package cluster_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"text/template"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	repository    = "../.."
	fluxNamespace = "flux-system"
	// home is the namespace of the Git server, and the start of the tenants' names.
	home = "flux-sharder-test"
	// testLabel is on every namespace of the tests, and its value is the pool of its releases.
	testLabel = "flux-sharder/test"
	// patience allows for pulling images, and for a busy machine.
	patience = 5 * time.Minute
)

// site is the cluster, as one test sees it.
type site struct {
	*testing.T
	*shared
}

type shared struct {
	settings
	client client.Client
	// interrupted ends at Ctrl-C, after which the tests fail and clean up.
	interrupted context.Context
	binary      string
	// image and installYAML are what pushBuild has made.
	image       image
	installYAML string
	gitServer   string
	apps        apps
	fluxIsGone  bool
}

// connect also makes the named context the only one that any program started from here can see.
func connect(t *testing.T) site {
	s := site{t, &shared{}}
	var err error
	s.settings, err = readSettings()
	s.must(err)
	file := filepath.Join(t.TempDir(), "kubeconfig")
	s.must(clientcmd.WriteToFile(*s.kubeconfig, file))
	for _, variable := range os.Environ() {
		// These would outrank the file.
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "HELM_KUBE") || name == "FLUX_SYSTEM_NAMESPACE" {
			t.Setenv(name, "")
		}
	}
	t.Setenv("KUBECONFIG", file)
	config, err := clientcmd.BuildConfigFromFlags("", file)
	s.must(err)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	s.must(helmv2.AddToScheme(scheme.Scheme))
	s.client, err = client.New(config, client.Options{})
	s.must(err)
	s.must(s.client.Get(context.Background(), client.ObjectKey{Name: fluxNamespace}, &corev1.Namespace{}))

	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	t.Cleanup(stop)
	s.interrupted, s.binary = interrupted, filepath.Join(t.TempDir(), "flux-sharder")
	s.run("go", "build", "-o", s.binary, repository+"/cmd/flux-sharder")
	s.Log(s.kubectl("version"), s.kubectl("-n", fluxNamespace, "get", "deployments", "-o=custom-columns=FLUX:.metadata.name,IMAGES:..image"))
	return s
}

// expectRoom refuses a cluster in which cleaning up would remove what the tests did not make.
func (s site) expectRoom() {
	if found := s.traces() + s.kubectl("get", "namespaces", "-o=name", "-l", testLabel); found != "" {
		s.Fatalf("the cluster has shards, an operator or namespaces of these tests already: remove them, or take another cluster\n%s", found)
	}
}

func (s site) test(name string, test func(site)) {
	s.Run(name, func(t *testing.T) {
		s := site{t, s.shared}
		s.must(s.interrupted.Err())
		defer s.describeFailure()
		test(s)
	})
}

func (s site) describeFailure() {
	if !s.Failed() || s.interrupted.Err() != nil {
		return
	}
	for _, command := range []string{
		s.binary + " status",
		"kubectl -n flux-system get pods,leases",
		"kubectl -n flux-system get events --sort-by=.lastTimestamp --field-selector=source=flux-sharder",
		"kubectl -n flux-system logs --prefix --tail=40 -l app.kubernetes.io/name=flux-sharder",
		"kubectl get helmreleases,kustomizations -A -L " + keyLabel,
	} {
		out, _ := try(nil, strings.Fields(command)...)
		s.Logf("$ %s\n%s", command, out)
	}
}

func (s site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s site) expectEqual(what string, want, got any) {
	s.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (s site) expectMention(text string, wanted ...string) {
	s.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			s.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

// until waits for check to return no error. what completes "timed out waiting until…".
func (s site) until(what string, check func() error) {
	s.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Second) {
		s.must(s.interrupted.Err())
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			s.Fatalf("timed out waiting until %s: %v", what, err)
		}
	}
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// try returns a command's standard output. The error has the rest.
func try(input []byte, command ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = bytes.NewReader(input), &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", strings.Join(command, " "), err, out, &stderr)
	}
	return string(out), err
}

func (s site) pipe(input string, command ...string) string {
	s.Helper()
	out, err := try([]byte(input), command...)
	s.must(err)
	return out
}

func (s site) run(command ...string) string {
	s.Helper()
	return s.pipe("", command...)
}

// shell returns both outputs of a script.
func (s site) shell(script string) string {
	s.Helper()
	return s.run("sh", "-ec", "exec 2>&1; "+script)
}

func (s site) kubectl(args ...string) string {
	s.Helper()
	return s.run(append([]string{"kubectl"}, args...)...)
}

// undo runs kubectl when the test has ended. A failure keeps no other cleanup from running.
func (s site) undo(args ...string) {
	s.Cleanup(func() {
		if _, err := try(nil, append([]string{"kubectl"}, args...)...); err != nil && !s.fluxIsGone {
			s.Error(err)
		}
	})
}

type values map[string]any

func (s site) render(file string, with values) string {
	s.Helper()
	parsed, err := template.ParseFiles(filepath.Join("testdata", file))
	s.must(err)
	var out strings.Builder
	s.must(parsed.Option("missingkey=error").Execute(&out, with))
	return out.String()
}

func (s site) create(manifests string) {
	s.Helper()
	s.pipe(manifests, "kubectl", "create", "--field-manager="+home, "-f", "-")
}

func (s site) get(namespace, name string, into client.Object) error {
	return s.client.Get(context.Background(), client.ObjectKey{Namespace: namespace, Name: name}, into)
}

// list returns the objects of a namespace that have the given labels, as pointers to their own type.
func list[T runtime.Object](s site, into client.ObjectList, namespace string, labels client.MatchingLabels) (items []T) {
	s.Helper()
	s.must(s.client.List(context.Background(), into, client.InNamespace(namespace), labels))
	s.must(meta.EachListItem(into, func(o runtime.Object) error {
		items = append(items, o.(T))
		return nil
	}))
	return items
}

func (s site) deployments(labels client.MatchingLabels) []*appsv1.Deployment {
	return list[*appsv1.Deployment](s, &appsv1.DeploymentList{}, fluxNamespace, labels)
}

func (s site) pods(labels client.MatchingLabels) []*corev1.Pod {
	return list[*corev1.Pod](s, &corev1.PodList{}, fluxNamespace, labels)
}

// podOf waits until a Deployment in Flux's namespace has a single pod.
func (s site) podOf(deployment string) *corev1.Pod {
	s.Helper()
	var d appsv1.Deployment
	s.must(s.get(fluxNamespace, deployment, &d))
	var pods []*corev1.Pod
	s.until(deployment+" has one pod", func() error {
		pods = s.pods(d.Spec.Selector.MatchLabels)
		return unless(len(pods) == 1, "it has %d", len(pods))
	})
	return pods[0]
}

// waitEvent goes by the Deployment's UID, as an earlier test may have had one of that name.
func (s site) waitEvent(deployment, reason string) {
	s.Helper()
	var d appsv1.Deployment
	s.must(s.get(fluxNamespace, deployment, &d))
	s.waitEventOn(&d, reason)
}

func (s site) waitEventOn(object client.Object, reason string) {
	s.Helper()
	s.until(object.GetName()+" has the event "+reason, func() error {
		var events corev1.EventList
		s.must(s.client.List(context.Background(), &events, client.InNamespace(fluxNamespace), client.MatchingFields{"involvedObject.uid": string(object.GetUID()), "reason": reason}))
		return unless(len(events.Items) > 0, "it has none")
	})
}
