# One host-network pod for all controllers, with no Service.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flux
  namespace: flux-system
  labels: {app.kubernetes.io/name: flux, app.kubernetes.io/managed-by: timoni, instance.timoni.sh/name: flux, team: platform}
  annotations: {deployment.kubernetes.io/revision: "7", example.org/owner: platform}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: flux}
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {app.kubernetes.io/name: flux}
      annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true", prometheus.io/scrape: "true"}
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      serviceAccountName: flux
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: flux}
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
      volumes:
        - {name: cache, persistentVolumeClaim: {claimName: artifacts}}
        - {name: scratch, emptyDir: {}}
      containers:
        - name: source-controller
          image: ghcr.io/fluxcd/source-controller:v1.8.0
          args: ["--storage-addr=:9790", "--storage-adv-addr=flux.$(RUNTIME_NAMESPACE).svc.cluster.local.", "--events-addr=http://localhost:9690"]
          env:
            - &namespace {name: RUNTIME_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          ports: [{name: artifacts, containerPort: 9790}]
          volumeMounts: [{name: cache, mountPath: /data}, {name: scratch, mountPath: /tmp}]
        - name: helm-controller
          image: ghcr.io/fluxcd/helm-controller:v1.6.0
          args:
            - --watch-label-selector=!sharding.fluxcd.io/key
            - --enable-leader-election=false
            - --concurrent=6
            - --metrics-addr=:9795
            - --health-addr=:9796
            - --events-addr=http://localhost:9690
          env:
            - *namespace
            - {name: SOURCE_CONTROLLER_LOCALHOST, value: "localhost:9790"}
            - {name: SOURCE_WATCHER_LOCALHOST, value: "localhost:9691"}
            - {name: KUBERNETES_SERVICE_HOST, value: localhost}
            - {name: KUBERNETES_SERVICE_PORT, value: "7445"}
          ports:
            - {name: helm-metrics, containerPort: 9795, hostPort: 9795}
            - {name: helm-health, containerPort: 9796, hostPort: 9796}
          livenessProbe: {httpGet: {path: /healthz, port: helm-health}}
          resources: {requests: {cpu: 50m, memory: 128Mi}, limits: {memory: 1Gi}}
          volumeMounts: [{name: scratch, mountPath: /tmp}]
        - name: notification-controller
          image: ghcr.io/fluxcd/notification-controller:v1.8.0
          args: ["--events-addr=:9690"]
          ports: [{name: events, containerPort: 9690}]
        - name: source-watcher
          image: ghcr.io/fluxcd/source-watcher:v2.1.0
          args: [--storage-addr, ":9691", --storage-adv-addr, source-watcher.flux-system.svc]
