package cluster_test

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// settings come from the environment.
type settings struct {
	// kubeconfig has only the context that CONTEXT names in KUBECONFIG. The current context is never used.
	kubeconfig *api.Config
	// REGISTRY is where make push puts a build of this checkout. PLAIN_HTTP and ARCHITECTURES reach it too.
	registry string
	// OLD_IMAGE is that of the last release. Without it, the upgrade from that release is skipped.
	oldImage image
	// BUSYBOX_IMAGE serves Git, holds upgrades and sends signals.
	busybox string
	// NEW_FLUX_IMAGES are images of helm-controller and kustomize-controller to upgrade to, with a space between them.
	newFluxImages []string
	// CHANGE_FLUX=yes lets the tests change the main controllers' selector and image, and put them back.
	// Suspend whatever manages those Deployments first.
	mayChangeFlux bool
	// UNINSTALL_FLUX=yes lets the last test run flux uninstall. Flux is not installed again.
	mayUninstallFlux bool
}

type image struct{ Repository, Tag string }

func (i image) String() string { return i.Repository + ":" + i.Tag }

func readImage(variable string) (image, error) {
	text := os.Getenv(variable)
	colon := strings.LastIndex(text, ":")
	if colon <= strings.LastIndex(text, "/") || strings.Contains(text, "@") {
		return image{}, fmt.Errorf("%s=%s is not an image with a tag: give one that the cluster can pull, such as registry.example/flux-sharder:0.2.0", variable, text)
	}
	return image{text[:colon], text[colon+1:]}, nil
}

func readKubeconfig() (*api.Config, error) {
	config, err := clientcmd.NewDefaultClientConfigLoadingRules().Load()
	if err != nil {
		return nil, err
	}
	name := os.Getenv("CONTEXT")
	if name == "" {
		return nil, fmt.Errorf("refusing the context %q, which was not named: these tests install and kill things, so set CONTEXT to the one that you mean", config.CurrentContext)
	}
	if config.Contexts[name] == nil {
		return nil, fmt.Errorf("CONTEXT=%s is not in the kubeconfig: see kubectl config get-contexts", name)
	}
	config.CurrentContext = name
	return config, api.MinifyConfig(config)
}

func readSettings() (settings, error) {
	s := settings{
		registry:         os.Getenv("REGISTRY"),
		busybox:          cmp.Or(os.Getenv("BUSYBOX_IMAGE"), "docker.io/library/busybox:1.37"),
		newFluxImages:    strings.Fields(os.Getenv("NEW_FLUX_IMAGES")),
		mayChangeFlux:    os.Getenv("CHANGE_FLUX") == "yes",
		mayUninstallFlux: os.Getenv("UNINSTALL_FLUX") == "yes",
	}
	var contextErr, registryErr, oldErr error
	s.kubeconfig, contextErr = readKubeconfig()
	if s.registry == "" {
		registryErr = errors.New("REGISTRY is not set: give one that you can push to and the cluster can pull from, such as registry.example/team")
	}
	if os.Getenv("OLD_IMAGE") != "" {
		s.oldImage, oldErr = readImage("OLD_IMAGE")
	}
	return s, errors.Join(contextErr, registryErr, oldErr)
}

func TestOnlyANamedContextIsTouched(t *testing.T) {
	for name, tc := range map[string]struct {
		context, registry, oldImage, says, touches string
	}{
		"no context":       {registry: "registry.example", says: `refusing the context "current"`},
		"unknown context":  {context: "typo", registry: "registry.example", says: "CONTEXT=typo is not in the kubeconfig"},
		"no registry":      {context: "other", says: "REGISTRY is not set"},
		"image has no tag": {context: "other", registry: "registry.example", oldImage: "localhost:5000/sharder", says: "not an image with a tag"},
		"named context":    {context: "other", registry: "registry.example", says: "no cluster here", touches: "other"},
	} {
		t.Run(name, func(t *testing.T) {
			config, touched := api.NewConfig(), map[string]*atomic.Bool{"current": {}, "other": {}}
			config.CurrentContext = "current"
			for name, flag := range touched {
				server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					flag.Store(true)
					http.Error(w, "no cluster here", http.StatusForbidden)
				}))
				t.Cleanup(server.Close)
				config.Clusters[name], config.Contexts[name] = &api.Cluster{Server: server.URL}, &api.Context{Cluster: name}
			}
			file := filepath.Join(t.TempDir(), "kubeconfig")
			if err := clientcmd.WriteToFile(*config, file); err != nil {
				t.Fatal(err)
			}
			tests := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestOnACluster$")
			tests.Env = []string{"KUBECONFIG=" + file, "CONTEXT=" + tc.context, "REGISTRY=" + tc.registry, "OLD_IMAGE=" + tc.oldImage}
			if out, err := tests.CombinedOutput(); err == nil || !strings.Contains(string(out), tc.says) {
				t.Errorf("the tests ended with %v, want a failure that says %q:\n%s", err, tc.says, out)
			}
			for name, flag := range touched {
				if flag.Load() != (name == tc.touches) {
					t.Errorf("the context %s was touched: %t", name, flag.Load())
				}
			}
		})
	}
}
