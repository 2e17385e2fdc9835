{{- if .Values.admission.confineOperator }}
{{- range include "flux-sharder.kinds" . | fromJson }}
---
{{ include "flux-sharder.confine" (dict "group" .group "resource" .resource "label" "sharding.fluxcd.io/key") }}
{{- end }}
{{- if eq (toString .Values.groupBy) "cozystack" }}
---
{{ include "flux-sharder.confine" (dict "group" "" "resource" "namespaces" "label" "internal.cozystack.io/flux-shard") }}
{{- end }}
{{- end }}
