{{- if .Values.admission.confineOperator -}}
{{ include "flux-sharder.confine" (dict "group" "helm.toolkit.fluxcd.io" "resource" "helmreleases" "label" "sharding.fluxcd.io/key") }}
{{- if eq (toString .Values.groupBy) "cozystack" }}
---
{{ include "flux-sharder.confine" (dict "group" "" "resource" "namespaces" "label" "internal.cozystack.io/flux-shard") }}
{{- end }}
{{- end }}
