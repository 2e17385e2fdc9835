# Services for aio.yaml that lead to its pod by name and by number.
apiVersion: v1
kind: Service
metadata: {name: flux, namespace: flux-system}
spec:
  selector: {app.kubernetes.io/name: flux}
  ports: [{port: 80, targetPort: artifacts}]
---
apiVersion: v1
kind: Service
metadata: {name: source-watcher, namespace: flux-system}
spec:
  selector: {app.kubernetes.io/name: flux}
  ports: [{port: 80, targetPort: 9691}]
---
apiVersion: v1
kind: Service
metadata: {name: alerts, namespace: flux-system}
spec:
  selector: {app.kubernetes.io/name: flux}
  ports: [{port: 8000, targetPort: events}]
