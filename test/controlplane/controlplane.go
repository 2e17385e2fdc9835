// Package controlplane runs a real etcd and kube-apiserver on loopback, with RBAC and
// Flux's CRDs. It has no controllers, scheduler or kubelet, and does not depend on testing.
package controlplane

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/process"
)

const patience = 90 * time.Second

// ControlPlane is a running etcd and kube-apiserver.
type ControlPlane struct {
	// Config, Client and the file Kubeconfig act as an administrator, with no client-side rate limit.
	Config     *rest.Config
	Client     client.WithWatch
	Kubeconfig string
	// APIServer is the kube-apiserver process. Freeze it for an outage.
	APIServer *process.Process

	dir        string
	etcd       *process.Process
	clientset  *kubernetes.Clientset
	baseline   baseline
	auditStart atomic.Int64
}

// Start returns a control plane that is ready for use. The flags are added to kube-apiserver's.
func Start(ctx context.Context, apiServerFlags ...string) (*ControlPlane, error) {
	dir, err := os.MkdirTemp("", "flux-sharder-cluster-")
	if err != nil {
		return nil, err
	}
	c := &ControlPlane{dir: dir}
	if err := c.start(ctx, apiServerFlags); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

// Stop ends both processes and removes their data.
func (c *ControlPlane) Stop() {
	for _, p := range []*process.Process{c.APIServer, c.etcd} {
		if p != nil {
			p.Kill()
		}
	}
	_ = os.RemoveAll(c.dir)
}

func (c *ControlPlane) start(ctx context.Context, flags []string) error {
	etcdURL, err := c.startEtcd(ctx)
	if err != nil {
		return err
	}
	if err := c.startAPIServer(ctx, etcdURL, flags); err != nil {
		return err
	}
	if err := c.retry(ctx, func() error { return c.connect(ctx) }); err != nil {
		return fmt.Errorf("wait for kube-apiserver: %w", err)
	}
	if c.Kubeconfig, err = c.writeKubeconfig("admin", c.Config.BearerToken, ""); err != nil {
		return err
	}
	if err := c.InstallCRDs(ctx); err != nil {
		return err
	}
	return c.recordBaseline(ctx)
}

func (c *ControlPlane) startEtcd(ctx context.Context) (string, error) {
	binary, err := Binary(ctx, "etcd")
	if err != nil {
		return "", err
	}
	clients, clientErr := process.FreeAddress()
	peers, peerErr := process.FreeAddress()
	if err := errors.Join(clientErr, peerErr); err != nil {
		return "", err
	}
	clientURL, peerURL := "http://"+clients, "http://"+peers
	c.etcd, err = process.Start(c.path("etcd.log"), nil, binary,
		"--data-dir="+c.path("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+clientURL, "--advertise-client-urls="+clientURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL)
	return clientURL, err
}

func (c *ControlPlane) startAPIServer(ctx context.Context, etcdURL string, extra []string) error {
	binary, err := Binary(ctx, "kube-apiserver")
	if err != nil {
		return err
	}
	address, addressErr := process.FreeAddress()
	signingKey, keyErr := keyutil.MakeEllipticPrivateKeyPEM()
	token := rand.Text()
	if err := errors.Join(addressErr, keyErr,
		os.WriteFile(c.path("signing.key"), signingKey, 0o600),
		os.WriteFile(c.path("tokens.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600),
		os.WriteFile(c.path("audit.yaml"), []byte(auditPolicy), 0o600),
	); err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(address)
	c.Config = &rest.Config{Host: "https://" + address, BearerToken: token, QPS: -1, WarningHandler: rest.NoWarnings{}}
	c.APIServer, err = process.Start(c.path("apiserver.log"), nil, binary, append([]string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=" + host, "--advertise-address=" + host, "--secure-port=" + port, "--cert-dir=" + c.dir,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=127.96.0.0/16",
		"--token-auth-file=" + c.path("tokens.csv"), "--authorization-mode=RBAC", "--allow-privileged",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.path("signing.key"), "--service-account-signing-key-file=" + c.path("signing.key"),
		// These plugins wait for controllers that do not run here.
		"--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection,TaintNodesByCondition",
		"--audit-policy-file=" + c.path("audit.yaml"), "--audit-log-path=" + c.path("audit.log"), "--audit-log-maxsize=10000",
	}, extra...)...)
	return err
}

// connect makes the clients. It fails until the API server is ready and has made its own Service.
func (c *ControlPlane) connect(ctx context.Context) (err error) {
	// client-go caches a CAFile by its path, even if the API server has only half written it.
	if c.Config.CAData, err = os.ReadFile(c.path("apiserver.crt")); err != nil {
		return err
	}
	if c.clientset, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	if err := c.clientset.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme), helmv2.AddToScheme(scheme), kustomizev1.AddToScheme(scheme)); err != nil {
		return err
	}
	if c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: scheme}); err != nil {
		return err
	}
	return c.Client.Get(ctx, client.ObjectKey{Namespace: "default", Name: "kubernetes"}, &corev1.Service{})
}

// retry repeats try until it succeeds, and gives up early if a server has exited.
func (c *ControlPlane) retry(ctx context.Context, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-c.etcd.Done():
			return fmt.Errorf("etcd exited:\n%s", c.etcd.Log())
		case <-c.APIServer.Done():
			return fmt.Errorf("kube-apiserver exited:\n%s", c.APIServer.Log())
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (c *ControlPlane) path(name string) string { return filepath.Join(c.dir, name) }
