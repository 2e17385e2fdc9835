# Generated from config/chart by `go test ./test/install -run Generated -update`. DO NOT EDIT.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flux-sharder
  namespace: flux-system
  labels:
    app.kubernetes.io/name: flux-sharder
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: flux-sharder
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/component: operator
        app.kubernetes.io/name: flux-sharder
      annotations:
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: flux-sharder
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      priorityClassName: "system-cluster-critical"
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: flux-sharder
                    app.kubernetes.io/component: operator
      containers:
        - name: flux-sharder
          args:
            - run
            - --shards=$(SHARDS)
            - --flux-namespace=$(RUNTIME_NAMESPACE)
            - --enable-leader-election
          image: "flux-sharder:0.3.0"
          imagePullPolicy: IfNotPresent
          env:
            - name: SHARDS
              value: "4"
            - name: RUNTIME_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - name: http-prom
              containerPort: 8080
            - name: healthz
              containerPort: 9440
          livenessProbe:
            httpGet:
              path: /healthz
              port: healthz
          readinessProbe:
            httpGet:
              path: /readyz
              port: healthz
