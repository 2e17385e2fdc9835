package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"k8s.io/client-go/rest"

	"flux-sharder/internal/cluster"
)

const defaultNamespace = "flux-system"

// connect finds the cluster as kubectl does, or from inside it.
func (a *app) connect() (*cluster.Client, error) {
	loader := a.kube.ToRawKubeConfigLoader()
	raw, err := loader.RawConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	// kubectl would fall back to whatever listens on localhost:8080.
	if cmp.Or(*a.kube.Context, *a.kube.ClusterName, *a.kube.APIServer, raw.CurrentContext) == "" {
		if _, err := rest.InClusterConfig(); errors.Is(err, rest.ErrNotInCluster) {
			return nil, errors.New("no cluster to connect to: set KUBECONFIG, or pass --kubeconfig or --context")
		} else if err != nil {
			return nil, fmt.Errorf("no cluster to connect to (%w): mount the pod's service account token, or set KUBECONFIG", err)
		}
	}
	config, err := loader.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.WarningHandler = rest.NewWarningWriter(a.ErrOut, rest.WarningWriterOptions{Deduplicate: true})
	return cluster.Connect(config)
}

// ownNamespace is the namespace of the pod that we run in, or "".
func ownNamespace() string {
	fromToken, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	return cmp.Or(os.Getenv("RUNTIME_NAMESPACE"), strings.TrimSpace(string(fromToken)))
}
