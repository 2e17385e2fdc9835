addresses:
- address: flux.flux-system.svc.cluster.local.
  created: false
  purpose: charts
  service: flux
- address: source-watcher.flux-system.svc
  created: false
  purpose: source-watcher artifacts
  service: source-watcher
- address: http://alerts.flux-system.svc:8000
  created: false
  purpose: alerts
  service: alerts
deployment:
  apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      example.org/owner: platform
      flux-sharder/revision: 21fafbfe92
      kustomize.toolkit.fluxcd.io/prune: disabled
      sharding.fluxcd.io/role: shard
    labels:
      app.kubernetes.io/managed-by: flux-sharder
      app.kubernetes.io/name: helm-controller-shard1
      app.kubernetes.io/part-of: flux
      sharding.fluxcd.io/role: shard
      team: platform
    name: helm-controller-shard1
    namespace: flux-system
  spec:
    progressDeadlineSeconds: 600
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app.kubernetes.io/name: helm-controller-shard1
    strategy:
      type: Recreate
    template:
      metadata:
        annotations:
          prometheus.io/port: "9795"
          prometheus.io/scrape: "true"
          sharding.fluxcd.io/role: shard
        labels:
          app.kubernetes.io/managed-by: flux-sharder
          app.kubernetes.io/name: helm-controller-shard1
          app.kubernetes.io/part-of: flux
          sharding.fluxcd.io/role: shard
      spec:
        affinity:
          podAntiAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
            - podAffinityTerm:
                labelSelector:
                  matchLabels:
                    sharding.fluxcd.io/role: shard
                topologyKey: kubernetes.io/hostname
              weight: 100
        containers:
        - args:
          - --concurrent=6
          - --enable-leader-election=true
          - --events-addr=http://alerts.flux-system.svc:8000
          - --health-addr=:9796
          - --metrics-addr=:9795
          - --watch-label-selector=sharding.fluxcd.io/key=shard1
          env:
          - name: RUNTIME_NAMESPACE
            valueFrom:
              fieldRef:
                fieldPath: metadata.namespace
          image: ghcr.io/fluxcd/helm-controller:v1.6.0
          livenessProbe:
            httpGet:
              path: /healthz
              port: helm-health
          name: helm-controller
          ports:
          - containerPort: 9795
            name: http-prom
          - containerPort: 9796
            name: helm-health
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          startupProbe:
            failureThreshold: 150
            httpGet:
              path: /healthz
              port: helm-health
              scheme: HTTP
            periodSeconds: 2
            successThreshold: 1
            timeoutSeconds: 1
          volumeMounts:
          - mountPath: /tmp
            name: scratch
        dnsPolicy: ClusterFirst
        serviceAccountName: flux
        tolerations:
        - effect: NoExecute
          key: node.kubernetes.io/unreachable
          operator: Exists
          tolerationSeconds: 60
        volumes:
        - emptyDir: {}
          name: scratch
  status: {}
service: null
