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

// kubeFlags are kubectl's connection flags. They are bound with the client-go package
// that cli-runtime's ConfigFlags wraps, because that one imports kustomize and with
// it package plugin, which stops the linker from dropping any unused method: the
// operator would hold more of its own code in memory than of 10,000 releases.
type kubeFlags struct {
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
}

// namespace returns the value of --namespace.
func (k *kubeFlags) namespace() string { return k.overrides.Context.Namespace }

func addKubeFlags(root *cobra.Command) *kubeFlags {
	k := &kubeFlags{rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.ContextOverrideFlags.Namespace.Description = "Flux's namespace, or for explain the release's"
	flags := root.PersistentFlags()
	flags.StringVar(&k.rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "Path to the kubeconfig file to use")
	clientcmd.BindOverrideFlags(&k.overrides, flags, names)
	_ = root.RegisterFlagCompletionFunc(clientcmd.FlagContext, k.completeContext)
	return k
}

func (k *kubeFlags) completeContext(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	raw, _ := k.kubeconfig().RawConfig() // A broken kubeconfig has no contexts to offer.
	return slices.Sorted(maps.Keys(raw.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

// kubeconfig returns the kubeconfig with the flags applied.
func (k *kubeFlags) kubeconfig() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(k.rules, &k.overrides)
}

// connect finds the cluster as kubectl does, or from inside it.
func (a *app) connect() (*kube.Client, error) {
	kubeconfig := a.flags.kubeconfig()
	raw, err := kubeconfig.RawConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	// Where nothing names a cluster, kubectl would fall back to whatever listens on localhost:8080.
	given := &a.flags.overrides
	if cmp.Or(given.CurrentContext, given.Context.Cluster, given.ClusterInfo.Server, raw.CurrentContext) == "" {
		if err := checkInCluster(); err != nil {
			return nil, err
		}
	}
	restConfig, err := kubeconfig.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	restConfig.WarningHandler = rest.NewWarningWriter(a.ErrOut, rest.WarningWriterOptions{Deduplicate: true})
	return kube.Connect(restConfig, a.bareKind, a.clock)
}

func checkInCluster() error {
	_, err := rest.InClusterConfig()
	switch {
	case errors.Is(err, rest.ErrNotInCluster):
		return errors.New("no cluster to connect to: set KUBECONFIG, or pass --kubeconfig or --context")
	case err != nil:
		return fmt.Errorf("no cluster to connect to (%w): mount the pod's service account token, or set KUBECONFIG", err)
	default:
		return nil
	}
}

// ownNamespace is the namespace of the pod that we run in, or "".
func ownNamespace() string {
	fromToken, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	return cmp.Or(os.Getenv("RUNTIME_NAMESPACE"), strings.TrimSpace(string(fromToken)))
}
