// Command demo runs the real operator against a local API server with simulated pods.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"flux-sharder/test/controlplane"
	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
)

func main() {
	operator := flag.String("operator", "bin/flux-sharder", "path of the flux-sharder binary")
	keep := flag.Bool("keep", false, "keep running after the tour, and print a kubeconfig")
	flag.Parse()
	ctrllog.SetLogger(logr.Discard())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *operator, *keep)
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
	fmt.Println("\nEverything is stopped and cleaned up.")
}

func run(ctx context.Context, operator string, keep bool) error {
	dir, err := os.MkdirTemp("", "flux-sharder-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	fmt.Println("The operator, etcd and kube-apiserver are real, and listen on loopback only.")
	fmt.Println("The pods, and the helm-controllers in them, are SIMULATED: nothing is deployed.")
	step("Starting etcd and kube-apiserver")
	cluster, err := controlplane.Start(ctx)
	if err != nil {
		return err
	}
	defer cluster.Stop()
	kubelet, err := fakeflux.StartKubelet(ctx, fakeflux.Options{Config: cluster.Config})
	if err != nil {
		return err
	}
	defer kubelet.Stop()

	d := &demo{api: cluster.Client, kubelet: kubelet, binary: operator, log: filepath.Join(dir, "operator.log")}
	if d.kubeconfig, err = fixture.InstallRBAC(ctx, cluster, namespace); err != nil {
		return err
	}
	if err := fixture.AllowKustomizations(ctx, cluster); err != nil {
		return err
	}
	defer d.stopOperator()
	for _, part := range []func(context.Context) error{d.install, d.shard, d.resize, d.kustomize} {
		if err := part(ctx); err != nil {
			return err
		}
	}
	if keep {
		kubectl, err := controlplane.Binary(ctx, "kubectl")
		if err != nil {
			kubectl = "kubectl"
		}
		step("Running until Ctrl-C. In another terminal:")
		say("export KUBECONFIG=%s", cluster.Kubeconfig)
		say("%s get helmreleases,kustomizations -A -L %s", kubectl, fixture.KeyLabel)
		say("%s get deployments,pods,leases -n %s", kubectl, namespace)
		say("tail -f %s", d.log)
		<-ctx.Done()
	}
	return nil
}

func step(format string, args ...any) { fmt.Printf("\n==> "+format+"\n", args...) }
func say(format string, args ...any)  { fmt.Printf("    "+format+"\n", args...) }
