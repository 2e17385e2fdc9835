package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // a kubeconfig's auth-provider, as in kubectl
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"flux-sharder/internal/kube"
)

const defaultNamespace = "flux-system"

// kubeFlags are kubectl's connection flags. They are bound with the client-go package
// that cli-runtime's ConfigFlags wraps, because that one imports kustomize and with
// it package plugin, which stops the linker from dropping any unused method: the
// operator would hold more of its own code in memory than of 10,000 releases.
type kubeFlags struct {
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
	// Namespace is the value of --namespace.
	Namespace *string
}

func addKubeFlags(root *cobra.Command) *kubeFlags {
	k := &kubeFlags{rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	k.Namespace = &k.overrides.Context.Namespace
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.ContextOverrideFlags.Namespace.Description = "Flux's namespace, or for explain the release's"
	root.PersistentFlags().StringVar(&k.rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "Path to the kubeconfig file to use")
	clientcmd.BindOverrideFlags(&k.overrides, root.PersistentFlags(), names)
	_ = root.RegisterFlagCompletionFunc(clientcmd.FlagContext, func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		raw, _ := k.ToRawKubeConfigLoader().RawConfig() // a broken kubeconfig has no contexts to offer
		return slices.Sorted(maps.Keys(raw.Contexts)), cobra.ShellCompDirectiveNoFileComp
	})
	return k
}

// ToRawKubeConfigLoader returns the kubeconfig with the flags applied.
func (k *kubeFlags) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(k.rules, &k.overrides)
}

// connect finds the cluster as kubectl does, or from inside it.
func (a *app) connect() (*kube.Client, error) {
	loader := a.flags.ToRawKubeConfigLoader()
	raw, err := loader.RawConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	// kubectl would fall back to whatever listens on localhost:8080.
	if o := &a.flags.overrides; cmp.Or(o.CurrentContext, o.Context.Cluster, o.ClusterInfo.Server, raw.CurrentContext) == "" {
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
	return kube.Connect(config, a.kinds[0], a.clock)
}

// ownNamespace is the namespace of the pod that we run in, or "".
func ownNamespace() string {
	fromToken, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	return cmp.Or(os.Getenv("RUNTIME_NAMESPACE"), strings.TrimSpace(string(fromToken)))
}
