apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flux-sharder
  namespace: flux-system
rules:
  # Whoever creates Deployments here can run pods as Flux's service account.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, update, patch, delete]
  # Shards of flux-aio reach its other controllers through a Service.
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  # The shards' signs of life, and the operator's own leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
  # RBAC cannot limit create to one name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [flux-sharder]
    verbs: [get, list, watch, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flux-sharder
  namespace: flux-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: flux-sharder
subjects:
  - kind: ServiceAccount
    name: flux-sharder
    namespace: flux-system
