{{- if .Values.admission.protectKey -}}
{{- $kinds := include "flux-sharder.kinds" . | fromJson }}
{{- $adopted := dict }}
{{- range $kinds }}
  {{- $keys := .values.adoptKeys | default list }}
  {{- if eq (toString .values.groupBy) "cozystack" }}
    {{- $keys = append $keys "tenants" | uniq }}
  {{- end }}
  {{- $_ := set $adopted .resource $keys }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: flux-sharder-protect-key
  labels:
    app.kubernetes.io/name: flux-sharder
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- include "flux-sharder.writes" $kinds | nindent 6 }}
  variables:
    - name: key
      expression: object.metadata.?labels[?'sharding.fluxcd.io/key']
  validations:
    # Removing the key, or setting an adopted one, only asks to be placed, and a chart's upgrade does both.
    # Whoever can create Deployments beside Flux is no tenant: the operator, Flux and administrators.
    - expression: >-
        !variables.key.hasValue() ||
        variables.key.value() in {{ toJson $adopted }}[request.resource.resource] ||
        oldObject != null && variables.key == oldObject.metadata.?labels[?'sharding.fluxcd.io/key'] ||
        authorizer.group('apps').resource('deployments').namespace('{{ .Release.Namespace }}').check('create').allowed()
      message: "flux-sharder chooses the label sharding.fluxcd.io/key: leave it out"
      reason: Forbidden
---
{{ include "flux-sharder.binding" "flux-sharder-protect-key" }}
{{- end }}
