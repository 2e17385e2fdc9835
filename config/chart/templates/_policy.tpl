{{/* The binding that enforces the ValidatingAdmissionPolicy of the given name. */}}
{{- define "flux-sharder.binding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ . }}
  labels:
    app.kubernetes.io/name: flux-sharder
spec:
  policyName: {{ . }}
  validationActions: [Deny]
{{- end }}

{{/* A policy under which the operator may change .label, and nothing else, on .resource in .group. */}}
{{- define "flux-sharder.confine" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: flux-sharder-{{ .resource }}
  labels:
    app.kubernetes.io/name: flux-sharder
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [{{ quote .group }}]
        apiVersions: ["*"]
        resources: [{{ .resource }}]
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
      message: flux-sharder may change only the label {{ .label }}, not the spec
      reason: Forbidden
    - expression: >-
        variables.labels.all(labels, labels.all(name,
        name == '{{ .label }}' || variables.labels[0][?name] == variables.labels[1][?name]))
      message: flux-sharder may change only the label {{ .label }}, not other labels
      reason: Forbidden
    # The API server changes managedFields with every write.
    - expression: >-
        [object, oldObject].all(o, o.metadata.all(field,
        field in ['labels', 'managedFields', 'generation', 'resourceVersion'] ||
        object.metadata[?field] == oldObject.metadata[?field]))
      message: flux-sharder may change only the label {{ .label }}, not other metadata
      reason: Forbidden
---
{{ include "flux-sharder.binding" (print "flux-sharder-" .resource) }}
{{- end }}

{{/* The rules that match every write to the objects of the given kinds. */}}
{{- define "flux-sharder.writes" -}}
{{- $rules := list }}
{{- range . }}
  {{- $rules = append $rules (dict "apiGroups" (list .group) "apiVersions" (list "*") "resources" (list .resource) "operations" (list "CREATE" "UPDATE")) }}
{{- end }}
{{- toYaml $rules }}
{{- end }}

{{/* A label selector, which the schema has checked, as a CEL expression over variables.labels. */}}
{{- define "flux-sharder.selects" -}}
{{- $terms := list }}
{{- range regexFindAll `([^,(]|\([^)]*\))+` (trim .) -1 }}
  {{- $name := regexFind `\w[\w./-]*` . }}
  {{- $test := regexReplaceAll `^[\s!]*[\w./-]+|\s` . "" }}
  {{- $values := regexReplaceAll `^(in\(|notin\(|[=!<>]+)|\)$` $test "" }}
  {{- $term := printf "'%s' in variables.labels" $name }}
  {{- $value := printf "variables.labels['%s']" $name }}
  {{- if regexMatch "^[<>]" $test }}
    {{- $term = printf "%s && %s.matches('^[0-9]{1,18}$') && int(%s) %s int('%s')" $term $value $value (trunc 1 $test) $values }}
  {{- else if $test }}
    {{- $term = printf "%s && %s in %s" $term $value (splitList "," $values | toJson) }}
  {{- end }}
  {{- $terms = append $terms (printf "%s(%s)" (regexMatch `^\s*!|!=|\snotin\s*\(` . | ternary "!" "") $term) }}
{{- end }}
{{- join " && " $terms | default "true" }}
{{- end }}
