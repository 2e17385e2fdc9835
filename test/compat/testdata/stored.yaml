apiVersion: v1
kind: Namespace
metadata:
  annotations:
    flux-sharder/pin: shard0
  labels:
    kubernetes.io/metadata.name: by-annotation
  name: by-annotation
spec:
  finalizers:
  - kubernetes
---
apiVersion: v1
data:
  paused: "true"
  settings: '{"flux-namespace":"flux-system","pin":"by-flag=shard1","shards":"3"}'
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: flux-sharder
  name: flux-sharder
  namespace: flux-system
---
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
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: charts
    port: 9790
    protocol: TCP
    targetPort: 9790
  - name: alerts
    port: 9690
    protocol: TCP
    targetPort: 9690
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: flux
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: flux
    app.kubernetes.io/part-of: flux
  name: flux
  namespace: flux-system
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: flux
  strategy:
    type: Recreate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: flux
    spec:
      containers:
      - args:
        - --storage-path=/data
        - --storage-addr=:9790
        - --storage-adv-addr=flux.$(RUNTIME_NAMESPACE).svc
        - --events-addr=http://localhost:9690
        env:
        - name: RUNTIME_NAMESPACE
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
        image: ghcr.io/fluxcd/source-controller:v1.9.0
        imagePullPolicy: IfNotPresent
        name: source-controller
        ports:
        - containerPort: 9790
          name: http-sc
          protocol: TCP
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        volumeMounts:
        - mountPath: /data
          name: data
      - args:
        - --watch-all-namespaces
        - --enable-leader-election=false
        - --metrics-addr=:9795
        - --health-addr=:9796
        - --events-addr=http://localhost:9690
        - --concurrent=4
        - --watch-label-selector=!sharding.fluxcd.io/key
        - --leader-election-lease-duration=6s
        - --leader-election-renew-deadline=4s
        - --leader-election-retry-period=1s
        env:
        - name: RUNTIME_NAMESPACE
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
        - name: SOURCE_CONTROLLER_LOCALHOST
          value: localhost:9790
        image: ghcr.io/fluxcd/helm-controller:v1.6.6
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 3
          httpGet:
            path: /healthz
            port: healthz-hc
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 1
        name: helm-controller
        ports:
        - containerPort: 9795
          name: http-prom-hc
          protocol: TCP
        - containerPort: 9796
          name: healthz-hc
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /readyz
            port: healthz-hc
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 1
        resources:
          limits:
            memory: 1Gi
          requests:
            cpu: 100m
            memory: 64Mi
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        volumeMounts:
        - mountPath: /tmp
          name: tmp
      - args:
        - --events-addr=:9690
        image: ghcr.io/fluxcd/notification-controller:v1.9.0
        imagePullPolicy: IfNotPresent
        name: notification-controller
        ports:
        - containerPort: 9690
          name: http-nc
          protocol: TCP
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirstWithHostNet
      hostNetwork: true
      priorityClassName: system-cluster-critical
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      serviceAccount: flux
      serviceAccountName: flux
      terminationGracePeriodSeconds: 30
      tolerations:
      - operator: Exists
      volumes:
      - emptyDir: {}
        name: data
      - emptyDir: {}
        name: tmp
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    flux-sharder/revision: a4437c1ef8
    flux-sharder/stored: a4437c1ef88b13a0
    flux-sharder/trial: helm-controller-shard0-96992d6b76-qpg45_12775eb9-8b8a-4db1-984b-0b9899d2859a
    kustomize.toolkit.fluxcd.io/prune: disabled
    sharding.fluxcd.io/role: shard
  labels:
    app.kubernetes.io/managed-by: flux-sharder
    app.kubernetes.io/name: helm-controller-shard0
    app.kubernetes.io/part-of: flux
    sharding.fluxcd.io/role: shard
  name: helm-controller-shard0
  namespace: flux-system
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: helm-controller-shard0
  strategy:
    type: Recreate
  template:
    metadata:
      annotations:
        sharding.fluxcd.io/role: shard
      labels:
        app.kubernetes.io/managed-by: flux-sharder
        app.kubernetes.io/name: helm-controller-shard0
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
        - --concurrent=4
        - --enable-leader-election=true
        - --events-addr=http://flux-sharder-source.flux-system.svc:9690
        - --health-addr=:9796
        - --leader-election-lease-duration=6s
        - --leader-election-renew-deadline=4s
        - --leader-election-retry-period=1s
        - --metrics-addr=:9795
        - --watch-all-namespaces=true
        - --watch-label-selector=sharding.fluxcd.io/key=shard0
        env:
        - name: RUNTIME_NAMESPACE
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
        - name: SOURCE_CONTROLLER_LOCALHOST
          value: flux-sharder-source.flux-system.svc:9790
        image: ghcr.io/fluxcd/helm-controller:v1.6.6
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 3
          httpGet:
            path: /healthz
            port: healthz-hc
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 1
        name: helm-controller
        ports:
        - containerPort: 9795
          name: http-prom
          protocol: TCP
        - containerPort: 9796
          name: healthz-hc
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /readyz
            port: healthz-hc
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 1
        resources:
          limits:
            memory: 1Gi
          requests:
            cpu: 100m
            memory: 64Mi
        startupProbe:
          failureThreshold: 150
          httpGet:
            path: /healthz
            port: healthz-hc
            scheme: HTTP
          periodSeconds: 2
          successThreshold: 1
          timeoutSeconds: 1
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        volumeMounts:
        - mountPath: /tmp
          name: tmp
      dnsPolicy: ClusterFirst
      priorityClassName: system-cluster-critical
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      serviceAccount: flux
      serviceAccountName: flux
      terminationGracePeriodSeconds: 30
      tolerations:
      - key: node-role.kubernetes.io/control-plane
        operator: Exists
      - key: node-role.kubernetes.io/master
        operator: Exists
      - key: CriticalAddonsOnly
        operator: Exists
      volumes:
      - emptyDir: {}
        name: tmp
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    flux-sharder/revision: 96992d6b76
    flux-sharder/stored: a1a3e55b5242de08
    kustomize.toolkit.fluxcd.io/prune: disabled
    sharding.fluxcd.io/role: shard
  labels:
    app.kubernetes.io/managed-by: flux-sharder
    app.kubernetes.io/name: helm-controller-shard1
    app.kubernetes.io/part-of: flux
    sharding.fluxcd.io/role: shard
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
        - --concurrent=4
        - --enable-leader-election=true
        - --events-addr=http://flux-sharder-source.flux-system.svc:9690
        - --health-addr=:9796
        - --leader-election-lease-duration=6s
        - --leader-election-renew-deadline=4s
        - --leader-election-retry-period=1s
        - --metrics-addr=:9795
        - --watch-all-namespaces=true
        - --watch-label-selector=sharding.fluxcd.io/key=shard1
        env:
        - name: RUNTIME_NAMESPACE
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
        - name: SOURCE_CONTROLLER_LOCALHOST
          value: flux-sharder-source.flux-system.svc:9790
        image: ghcr.io/fluxcd/helm-controller:v1.6.5
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 3
          httpGet:
            path: /healthz
            port: healthz-hc
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 1
        name: helm-controller
        ports:
        - containerPort: 9795
          name: http-prom
          protocol: TCP
        - containerPort: 9796
          name: healthz-hc
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /readyz
            port: healthz-hc
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 1
        resources:
          limits:
            memory: 1Gi
          requests:
            cpu: 100m
            memory: 64Mi
        startupProbe:
          failureThreshold: 150
          httpGet:
            path: /healthz
            port: healthz-hc
            scheme: HTTP
          periodSeconds: 2
          successThreshold: 1
          timeoutSeconds: 1
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        volumeMounts:
        - mountPath: /tmp
          name: tmp
      dnsPolicy: ClusterFirst
      priorityClassName: system-cluster-critical
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      serviceAccount: flux
      serviceAccountName: flux
      terminationGracePeriodSeconds: 30
      tolerations:
      - key: node-role.kubernetes.io/control-plane
        operator: Exists
      - key: node-role.kubernetes.io/master
        operator: Exists
      - key: CriticalAddonsOnly
        operator: Exists
      volumes:
      - emptyDir: {}
        name: tmp
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    flux-sharder/drained: "true"
    flux-sharder/revision: 96992d6b76
    flux-sharder/stored: 1ffde96ac4d5e8ee
    kustomize.toolkit.fluxcd.io/prune: disabled
    sharding.fluxcd.io/role: shard
  labels:
    app.kubernetes.io/managed-by: flux-sharder
    app.kubernetes.io/name: helm-controller-shard2
    app.kubernetes.io/part-of: flux
    sharding.fluxcd.io/role: shard
  name: helm-controller-shard2
  namespace: flux-system
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: helm-controller-shard2
  strategy:
    type: Recreate
  template:
    metadata:
      annotations:
        sharding.fluxcd.io/role: shard
      labels:
        app.kubernetes.io/managed-by: flux-sharder
        app.kubernetes.io/name: helm-controller-shard2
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
        - --concurrent=4
        - --enable-leader-election=true
        - --events-addr=http://flux-sharder-source.flux-system.svc:9690
        - --health-addr=:9796
        - --leader-election-lease-duration=6s
        - --leader-election-renew-deadline=4s
        - --leader-election-retry-period=1s
        - --metrics-addr=:9795
        - --watch-all-namespaces=true
        - --watch-label-selector=sharding.fluxcd.io/key=shard2
        env:
        - name: RUNTIME_NAMESPACE
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
        - name: SOURCE_CONTROLLER_LOCALHOST
          value: flux-sharder-source.flux-system.svc:9790
        image: ghcr.io/fluxcd/helm-controller:v1.6.5
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 3
          httpGet:
            path: /healthz
            port: healthz-hc
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 1
        name: helm-controller
        ports:
        - containerPort: 9795
          name: http-prom
          protocol: TCP
        - containerPort: 9796
          name: healthz-hc
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /readyz
            port: healthz-hc
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 1
        resources:
          limits:
            memory: 1Gi
          requests:
            cpu: 100m
            memory: 64Mi
        startupProbe:
          failureThreshold: 150
          httpGet:
            path: /healthz
            port: healthz-hc
            scheme: HTTP
          periodSeconds: 2
          successThreshold: 1
          timeoutSeconds: 1
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        volumeMounts:
        - mountPath: /tmp
          name: tmp
      dnsPolicy: ClusterFirst
      priorityClassName: system-cluster-critical
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      serviceAccount: flux
      serviceAccountName: flux
      terminationGracePeriodSeconds: 30
      tolerations:
      - key: node-role.kubernetes.io/control-plane
        operator: Exists
      - key: node-role.kubernetes.io/master
        operator: Exists
      - key: CriticalAddonsOnly
        operator: Exists
      volumes:
      - emptyDir: {}
        name: tmp
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  finalizers:
  - finalizers.fluxcd.io
  labels:
    sharding.fluxcd.io/key: shard0
  managedFields:
  - apiVersion: helm.toolkit.fluxcd.io/v2
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:sharding.fluxcd.io/key: {}
    manager: flux-sharder
    operation: Update
    time: "2026-12-26T09:04:06Z"
  name: app
  namespace: by-annotation
spec:
  chartRef:
    kind: HelmChart
    name: app
    namespace: charts
  interval: 1h0m0s
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  finalizers:
  - finalizers.fluxcd.io
  labels:
    sharding.fluxcd.io/key: shard1
  managedFields:
  - apiVersion: helm.toolkit.fluxcd.io/v2
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:sharding.fluxcd.io/key: {}
    manager: flux-sharder
    operation: Update
    time: "2026-12-26T09:04:06Z"
  name: app
  namespace: by-flag
spec:
  chartRef:
    kind: HelmChart
    name: app
    namespace: charts
  interval: 1h0m0s
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  finalizers:
  - finalizers.fluxcd.io
  labels:
    sharding.fluxcd.io/key: shard2
  managedFields:
  - apiVersion: helm.toolkit.fluxcd.io/v2
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          f:sharding.fluxcd.io/key: {}
      f:spec:
        f:chartRef:
          f:kind: {}
          f:name: {}
          f:namespace: {}
        f:interval: {}
    manager: kustomize-controller
    operation: Apply
    time: "2026-12-26T09:04:06Z"
  name: app
  namespace: declared
spec:
  chartRef:
    kind: HelmChart
    name: app
    namespace: charts
  interval: 1h0m0s
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  finalizers:
  - finalizers.fluxcd.io
  labels:
    sharding.fluxcd.io/key: shard0
  managedFields:
  - apiVersion: helm.toolkit.fluxcd.io/v2
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:sharding.fluxcd.io/key: {}
    manager: flux-sharder
    operation: Update
    time: "2026-12-26T09:04:09Z"
  name: app-0
  namespace: tenant-0
spec:
  chartRef:
    kind: HelmChart
    name: app
    namespace: charts
  interval: 1h0m0s
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  finalizers:
  - finalizers.fluxcd.io
  labels:
    sharding.fluxcd.io/key: shard1
  managedFields:
  - apiVersion: helm.toolkit.fluxcd.io/v2
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:sharding.fluxcd.io/key: {}
    manager: flux-sharder
    operation: Update
    time: "2026-12-26T09:04:06Z"
  name: app-0
  namespace: tenant-1
spec:
  chartRef:
    kind: HelmChart
    name: app
    namespace: charts
  interval: 1h0m0s
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  finalizers:
  - finalizers.fluxcd.io
  labels:
    sharding.fluxcd.io/key: shard0
  managedFields:
  - apiVersion: helm.toolkit.fluxcd.io/v2
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:sharding.fluxcd.io/key: {}
    manager: flux-sharder
    operation: Update
    time: "2026-12-26T09:04:06Z"
  name: app-0
  namespace: tenant-2
spec:
  chartRef:
    kind: HelmChart
    name: app
    namespace: charts
  interval: 1h0m0s
