# A locked-down multi-tenant install from a chart, behind a mirror and a proxy.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gitops-helm
  namespace: flux-system
  labels: {app.kubernetes.io/managed-by: Helm, helm.sh/chart: gitops-1.0.0, fluxcd.controlplane.io/name: flux, cost-centre: "42"}
  annotations: {meta.helm.sh/release-name: gitops, argocd.argoproj.io/tracking-id: "gitops:apps/Deployment:flux-system/gitops-helm"}
spec:
  replicas: 2
  selector:
    matchLabels: {app: helm, tier: gitops}
  template:
    metadata:
      labels: {app: helm, tier: gitops, azure.workload.identity/use: "true"}
      annotations: {checksum/ca: 5f1c, container.apparmor.security.beta.kubernetes.io/logs: runtime/default}
    spec:
      serviceAccountName: gitops
      priorityClassName: system-cluster-critical
      imagePullSecrets: [{name: mirror}]
      nodeSelector: {dedicated: infra}
      securityContext: {fsGroup: 2000}
      tolerations: [{operator: Exists}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: helm}}}
      volumes:
        - {name: certs, emptyDir: {}}
        - {name: ca, configMap: {name: corporate-ca}}
        - {name: log-config, configMap: {name: logs}}
      initContainers:
        - name: bundle
          image: mirror.example.org:5000/tools/bundle:1
          volumeMounts: [{name: ca, mountPath: /in, readOnly: true}, {name: certs, mountPath: /out}]
        - name: logs
          image: mirror.example.org:5000/tools/logs:1
          restartPolicy: Always
          volumeMounts: [{name: log-config, mountPath: /etc/logs}]
      containers:
        - name: manager
          image: mirror.example.org:5000/fluxcd/helm-controller@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
          command: [/sbin/tini, --, helm-controller, --no-cross-namespace-refs]
          args:
            - --default-service-account
            - $(TENANT_ACCOUNT)
            - --watch-label-selector=sharding.fluxcd.io/key notin (shard0,shard1)
            - --feature-gates=OOMWatch=true
            - --feature-gates=DisableConfigWatchers=true
            - --metrics-addr=127.0.0.1:8081
          env:
            - {name: TENANT_ACCOUNT, value: tenant}
            - {name: https_proxy, valueFrom: {secretKeyRef: {name: proxy, key: url}}}
            - {name: no_proxy, valueFrom: {secretKeyRef: {name: proxy, key: direct}}}
          securityContext: {runAsNonRoot: true, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: certs, mountPath: /etc/ssl/certs, readOnly: true}]
