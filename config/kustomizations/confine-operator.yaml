# Generated from config/chart by `go test ./test/install -run Generated -update`. DO NOT EDIT.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: flux-sharder-kustomizations
  labels:
    app.kubernetes.io/name: flux-sharder
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["kustomize.toolkit.fluxcd.io"]
        apiVersions: ["*"]
        resources: [kustomizations]
        operations: [UPDATE]
  matchConditions:
    # In any namespace, so that an overlay that moves the operator does not free it.
    - name: by-the-operator
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:flux-sharder$')
  variables:
    - name: labels
      expression: "[object, oldObject].map(o, o.metadata.?labels.orValue({}))"
  validations:
    - expression: object.?spec == oldObject.?spec
      message: flux-sharder may change only the label sharding.fluxcd.io/key, not the spec
      reason: Forbidden
    - expression: >-
        variables.labels.all(labels, labels.all(name,
        name == 'sharding.fluxcd.io/key' || variables.labels[0][?name] == variables.labels[1][?name]))
      message: flux-sharder may change only the label sharding.fluxcd.io/key, not other labels
      reason: Forbidden
    # The API server changes managedFields with every write.
    - expression: >-
        [object, oldObject].all(o, o.metadata.all(field,
        field in ['labels', 'managedFields', 'generation', 'resourceVersion'] ||
        object.metadata[?field] == oldObject.metadata[?field]))
      message: flux-sharder may change only the label sharding.fluxcd.io/key, not other metadata
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: flux-sharder-kustomizations
  labels:
    app.kubernetes.io/name: flux-sharder
spec:
  policyName: flux-sharder-kustomizations
  validationActions: [Deny]
