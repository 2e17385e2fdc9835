package controlplane

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// auditPolicy logs the writes of service accounts. Access reviews store nothing, so they are left out.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    resources: [{group: authorization.k8s.io}, {group: authentication.k8s.io}]
  - level: Metadata
    userGroups: ["system:serviceaccounts"]
    verbs: [create, update, patch, delete, deletecollection]
`

// ServiceAccountKubeconfig returns the path of a kubeconfig that acts as an existing service account.
func (c *ControlPlane) ServiceAccountKubeconfig(ctx context.Context, namespace, name string) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(7 * 24 * 3600))}}
	reply, err := c.clientset.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("token for %s/%s: %w", namespace, name, err)
	}
	return c.writeKubeconfig(namespace+"."+name, reply.Status.Token, namespace)
}

func (c *ControlPlane) writeKubeconfig(user, token, namespace string) (string, error) {
	const name = "local"
	path := c.path(user + ".kubeconfig")
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: c.Config.Host, CertificateAuthorityData: c.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: user, Namespace: namespace}},
		CurrentContext: name,
	}, path)
}

// Writes counts a service account's write requests since Start or Reset, refused ones included, by
// resource, such as "helmreleases".
func (c *ControlPlane) Writes(namespace, serviceAccount string) (map[string]int, error) {
	data, err := os.ReadFile(c.path("audit.log"))
	if err != nil {
		return nil, err
	}
	user := "system:serviceaccount:" + namespace + ":" + serviceAccount
	counts := map[string]int{}
	for line := range bytes.Lines(data[c.auditStart.Load():]) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // still being written
		}
		var entry struct {
			User      struct{ Username string }
			ObjectRef struct{ Resource string }
		}
		if err := json.Unmarshal(line, &entry); err != nil {
			return nil, fmt.Errorf("read the audit log: %w", err)
		}
		if entry.User.Username == user {
			counts[entry.ObjectRef.Resource]++
		}
	}
	return counts, nil
}
