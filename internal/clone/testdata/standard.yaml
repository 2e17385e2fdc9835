# One Deployment for each controller, kept in Git by kustomize-controller.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: helm-controller
  namespace: flux-system
  labels:
    app.kubernetes.io/component: helm-controller
    app.kubernetes.io/instance: flux-system
    kustomize.toolkit.fluxcd.io/name: flux-system
    kustomize.toolkit.fluxcd.io/namespace: flux-system
spec:
  selector:
    matchLabels: {app: helm-controller}
  template:
    metadata:
      labels: {app: helm-controller, app.kubernetes.io/component: helm-controller}
      annotations: {prometheus.io/port: "8080", prometheus.io/scrape: "true"}
    spec:
      serviceAccountName: helm-controller
      terminationGracePeriodSeconds: 600
      containers:
        - name: manager
          image: ghcr.io/fluxcd/helm-controller:v1.6.0
          args: [--enable-leader-election, "--events-addr=http://notification-controller.$(RUNTIME_NAMESPACE).svc/"]
          env:
            - {name: RUNTIME_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: GOMEMLIMIT, valueFrom: {resourceFieldRef: {containerName: manager, resource: limits.memory}}}
          ports: [{name: http-prom, containerPort: 8080}, {name: healthz, containerPort: 9440}]
          livenessProbe: {httpGet: {path: /healthz, port: healthz}}
          readinessProbe: {httpGet: {path: /readyz, port: healthz}}
          resources: {requests: {memory: 64Mi}, limits: {memory: 1Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: notification-controller, namespace: flux-system}
spec:
  selector: {app: notification-controller}
  ports: [{port: 80, targetPort: http}]
