package cluster_test

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

const (
	fluxFolder   = "clusters/prod/flux-system/"
	operatorFile = "clusters/prod/flux-sharder.yaml"
	reconcile    = "flux reconcile kustomization flux-system --with-source"
	// reconcileOurs leaves the cluster's own Kustomization of that name alone.
	reconcileOurs = reconcile + " --namespace=" + home
)

// bootstrap has Flux follow a repository that is laid out as by flux bootstrap. With withMains, the
// main controllers' Deployments are in it as they are now, so that a commit can change them.
func (s site) bootstrap(withMains bool) clone {
	if withMains {
		s.borrowMains()
	}
	c := s.newClone(strings.ReplaceAll(s.Name(), "/", "-"))
	sync := s.render("sync.yaml", values{"Namespace": home, "URL": c.url})
	s.write(c.dir, fluxFolder+"gotk-sync.yaml", sync)
	s.write(c.dir, fluxFolder+"gotk-components.yaml", "")
	s.write(c.dir, fluxFolder+"kustomization.yaml", "resources: [gotk-components.yaml, gotk-sync.yaml]\n")
	if withMains {
		s.writeMains(c, func(*corev1.Container) {})
	}
	s.commit(c)

	// A Kustomization that is suspended prunes nothing when it is deleted, and so spares the main controllers.
	s.sweepAfterwards()
	s.undo("-n", home, "delete", "kustomization/flux-system", "gitrepository/flux-system")
	s.undo("-n", home, "patch", "kustomization/flux-system", "--type=merge", "-p", `{"spec":{"suspend":true}}`)
	s.pipe(sync, "kubectl", "apply", "--server-side", "--field-manager=kustomize-controller", "-f", "-")
	s.kubectl("-n", home, "wait", "kustomization/flux-system", "--for=condition=Ready", "--timeout="+patience.String())
	return c
}

func (s site) writeMains(c clone, change func(*corev1.Container)) {
	var manifests strings.Builder
	for _, main := range s.mains() {
		for _, container := range mainContainers(main) {
			change(container)
		}
		// Also if the tests are killed, and someone deletes their namespace.
		annotations := map[string]string{"kustomize.toolkit.fluxcd.io/prune": "disabled"}
		text, err := yaml.Marshal(appsv1.Deployment{
			TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
			ObjectMeta: metav1.ObjectMeta{Namespace: fluxNamespace, Name: main.Name, Labels: main.Labels, Annotations: annotations},
			Spec:       main.Spec,
		})
		s.must(err)
		manifests.WriteString("---\n" + string(text))
	}
	s.write(c.dir, fluxFolder+"gotk-components.yaml", manifests.String())
}
