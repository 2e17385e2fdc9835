{{- if .Values.admission.protectPools -}}
{{- $kinds := include "flux-sharder.kinds" . | fromJson -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: flux-sharder-protect-pools
  labels:
    app.kubernetes.io/name: flux-sharder
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- include "flux-sharder.writes" $kinds | nindent 6 }}
  matchConditions:
    # During an upgrade the operator may go by other pools than this policy. Flux is not exempt, as it applies what tenants commit.
    - name: not-by-the-operator
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:flux-sharder'
  variables:
    - name: labels
      expression: namespaceObject.metadata.labels
    - name: key
      expression: object.metadata.?labels[?'sharding.fluxcd.io/key'].orValue('')
    - name: old
      expression: "oldObject == null ? '' : oldObject.metadata.?labels[?'sharding.fluxcd.io/key'].orValue('')"
    # A drain puts an object in transit from the shard that it is on, and may put it back there.
    - name: stays
      expression: variables.key in [variables.old, 'handover-from-' + variables.old] || variables.old == 'handover-from-' + variables.key
  validations:
    {{- range $name, $kind := $kinds }}
    {{- /* The first pool that matches takes an object, so one without a selector of objects keeps its namespaces from all later ones. */}}
    {{- $untaken := list }}
    {{- $pools := list }}
    {{- range .pools }}
      {{- if ne .name "default" }}
        {{- $pools = append $pools . }}
      {{- end }}
    {{- end }}
    {{- range append $pools (dict "name" "default") }}
    {{- $selects := include "flux-sharder.selects" (.namespaceSelector | default "") }}
    - expression: >-
        request.kind.kind != '{{ $name }}' || variables.stays ||
        !variables.key.matches('^(handover-from-)*{{ eq .name "default" | ternary "" (print .name "-") }}shard[0-9]+$') ||
        {{ append $untaken $selects | join " && " }}
      message: "pool {{ .name }} does not take this namespace: leave out the label sharding.fluxcd.io/key"
      reason: Forbidden
    {{- if not (.selector | default "" | trim) }}
      {{- $untaken = append $untaken (printf "!(%s)" $selects) }}
    {{- end }}
    {{- end }}
    {{- end }}
---
{{ include "flux-sharder.binding" "flux-sharder-protect-pools" }}
{{- end }}
