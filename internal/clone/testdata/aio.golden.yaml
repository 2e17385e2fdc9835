addresses:
- address: flux-sharder-source.flux-system.svc:9790
  created: true
  purpose: charts
  service: flux-sharder-source
- address: flux-sharder-source.flux-system.svc:9691
  created: true
  purpose: source-watcher artifacts
  service: flux-sharder-source
- address: http://flux-sharder-source.flux-system.svc:9690
  created: true
  purpose: alerts
  service: flux-sharder-source
deployment:
  apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      example.org/owner: platform
      flux-sharder/revision: 51672c3664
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
          - --events-addr=http://flux-sharder-source.flux-system.svc:9690
          - --health-addr=:9796
          - --metrics-addr=:9795
          - --watch-label-selector=sharding.fluxcd.io/key=shard1
          env:
          - name: RUNTIME_NAMESPACE
            valueFrom:
              fieldRef:
                fieldPath: metadata.namespace
          - name: SOURCE_CONTROLLER_LOCALHOST
            value: flux-sharder-source.flux-system.svc:9790
          - name: SOURCE_WATCHER_LOCALHOST
            value: flux-sharder-source.flux-system.svc:9691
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
service:
  apiVersion: v1
  kind: Service
  metadata:
    annotations:
      kustomize.toolkit.fluxcd.io/prune: disabled
    labels:
      app.kubernetes.io/managed-by: flux-sharder
      app.kubernetes.io/name: flux-sharder-source
      app.kubernetes.io/part-of: flux
    name: flux-sharder-source
    namespace: flux-system
  spec:
    ports:
    - name: charts
      port: 9790
      protocol: TCP
      targetPort: 9790
    - name: source-watcher
      port: 9691
      protocol: TCP
      targetPort: 9691
    - name: alerts
      port: 9690
      protocol: TCP
      targetPort: 9690
    publishNotReadyAddresses: true
    selector:
      app.kubernetes.io/name: flux
    sessionAffinity: None
    type: ClusterIP
  status:
    loadBalancer: {}
