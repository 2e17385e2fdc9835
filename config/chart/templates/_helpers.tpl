{{/* Names are fixed: the commands find the operator by them, and a cluster has one. */}}
{{- define "flux-sharder.metadata" -}}
name: flux-sharder
namespace: {{ .Release.Namespace }}
labels:
  app.kubernetes.io/name: flux-sharder
{{- end }}

{{/* The component keeps the uninstall hook's pod out of every selector. */}}
{{- define "flux-sharder.selector" -}}
app.kubernetes.io/name: flux-sharder
app.kubernetes.io/component: operator
{{- end }}

{{/*
The kinds that have a count, as JSON: {"HelmRelease": {...}, "Kustomization": {...}}.
Each has its names, its values and its pools. An entry named default may give the count.
*/}}
{{- define "flux-sharder.kinds" -}}
{{- $counted := dict }}
{{- range $name, $kind := include "flux-sharder.allKinds" . | fromJson }}
  {{- if not (kindIs "invalid" $kind.count) }}
    {{- $_ := set $counted $name $kind }}
  {{- end }}
{{- end }}
{{- toJson $counted }}
{{- end }}

{{- define "flux-sharder.allKinds" -}}
{{- $kinds := dict
  "HelmRelease" (dict "group" "helm.toolkit.fluxcd.io" "resource" "helmreleases" "controller" "helm-controller"
    "path" "" "prefix" "" "values" .Values)
  "Kustomization" (dict "group" "kustomize.toolkit.fluxcd.io" "resource" "kustomizations" "controller" "kustomize-controller"
    "path" "kustomize." "prefix" "kustomize-" "values" (.Values.kustomize | default dict)) }}
{{- range $name, $kind := $kinds }}
  {{- $_ := set (set $kind "count" $kind.values.shards) "pools" list }}
  {{- range $.Values.pools }}
    {{- if eq (.kind | default "HelmRelease" | lower) (lower $name) }}
      {{- $_ := set $kind "pools" (append $kind.pools .) }}
      {{- if and (eq .name "default") (not (kindIs "invalid" .shards)) }}
        {{- $_ := set $kind "count" .shards }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $kinds }}
{{- end }}

{{/* The arguments of `flux-sharder run`. */}}
{{- define "flux-sharder.args" -}}
- run
{{- range include "flux-sharder.kinds" . | fromJson }}
  {{- include "flux-sharder.flags" (list .values .prefix
    "shards" "sourceDeployment" "shardConcurrent" "shardCpuRequest" "shardCpuLimit" "shardMemoryRequest" "shardMemoryLimit"
    "groupBy" "namespaceSelector" "releaseSelector" "selector" "minShards" "maxShards") }}
  {{- include "flux-sharder.flags" (list .values "" "releasesPerShard" "kustomizationsPerShard") }}
  {{- $prefix := .prefix }}
  {{- with .values.adoptKeys }}
{{ printf "--%sadopt-keys=%s" $prefix (join "," .) | list | toYaml }}
  {{- end }}
  {{- range $group, $shard := .values.pins }}
{{ printf "--%spin=%s=%s" $prefix $group $shard | list | toYaml }}
  {{- end }}
{{- end }}
{{- include "flux-sharder.flags" (list .Values "" "rebalanceThreshold" "idleWait" "fallbackAfter" "shrinkAfter" "logLevel" "logEncoding") }}
{{- if .Values.adoptShards }}
- --adopt-shards
{{- end }}
{{- if .Values.pools }}
- --pools=/etc/flux-sharder/pools.yaml
{{- end }}
{{ toYaml (concat (list "--flux-namespace=$(RUNTIME_NAMESPACE)" "--enable-leader-election") (.Values.extraArgs | default list)) }}
{{- end }}

{{/* Takes values, a prefix and names, and lists a flag for each name that has a value. toJson keeps a large number from printing as 1e+06. */}}
{{- define "flux-sharder.flags" -}}
{{- range $name := slice . 2 }}
  {{- $value := index (first $) $name }}
  {{- if not (kindIs "invalid" $value) }}
{{ printf "--%s%s=%s" (index $ 1) (kebabcase $name) (ternary $value (toJson $value) (kindIs "string" $value)) | list | toYaml }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "flux-sharder.poolsFile" -}}
{{ toYaml (pick .Values "pools") }}
{{ end }}

{{/*
The PriorityClass of the operator and the hook. Shards inherit system-cluster-critical from Flux, and can preempt
a pod of any class that is not built in. Helm removes a value that is set to null, which stands for no class.
*/}}
{{- define "flux-sharder.priorityClass" -}}
{{- if hasKey .Values "priorityClassName" }}
  {{- .Values.priorityClassName | default "system-cluster-critical" }}
{{- end }}
{{- end }}

{{/* What the operator's pod and the hook's have in common. */}}
{{- define "flux-sharder.pod" -}}
serviceAccountName: flux-sharder
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
{{- with include "flux-sharder.priorityClass" . }}
priorityClassName: {{ quote . }}
{{- end }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- if index $.Values $field }}
{{ toYaml (pick $.Values $field) }}
{{- end }}
{{- end }}
{{- end }}

{{/* The digest that a pushed chart carries is that of its own image, so it does not go with another name or tag. */}}
{{- define "flux-sharder.image" -}}
{{- $image := .Values.image }}
{{- $named := printf "%s:%s" $image.repository ($image.tag | default .Chart.AppVersion | replace "+" "_") }}
{{- $own := index .Chart.Annotations "flux-sharder/image" }}
{{- if $image.digest }}
  {{- printf "%s@%s" $named $image.digest }}
{{- else if hasPrefix (print $named "@") $own }}
  {{- $own }}
{{- else }}
  {{- $named }}
{{- end }}
{{- end }}

{{- define "flux-sharder.container" -}}
image: {{ include "flux-sharder.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
env:
  - name: RUNTIME_NAMESPACE
    valueFrom:
      fieldRef:
        fieldPath: metadata.namespace
resources:
  {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/*
"true" if the chart is to scrape the shards. By default it does, unless another PodMonitor takes
all the pods here that are part of Flux, as that of flux-operator does. They would be scraped twice.
*/}}
{{- define "flux-sharder.monitorShards" -}}
{{- $monitoring := .Values.monitoring }}
{{- $wanted := $monitoring.podMonitor }}
{{- if kindIs "bool" $monitoring.shardMonitor }}
  {{- $wanted = $monitoring.shardMonitor }}
{{- else if and $wanted (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PodMonitor") }}
  {{- $byLabel := dict "matchLabels" (dict "app.kubernetes.io/part-of" "flux") }}
  {{- $byExpression := dict "matchExpressions" (list (dict "key" "app.kubernetes.io/part-of" "operator" "In" "values" (list "flux"))) }}
  {{- range (lookup "monitoring.coreos.com/v1" "PodMonitor" "" "").items }}
    {{- $namespaces := dig "namespaceSelector" "matchNames" (list .metadata.namespace) .spec }}
    {{- $here := or (dig "namespaceSelector" "any" false .spec) (has $.Release.Namespace $namespaces) }}
    {{- if and $here (has (toJson .spec.selector) (list (toJson $byLabel) (toJson $byExpression))) }}
      {{- $wanted = false }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if $wanted }}true{{ end }}
{{- end }}
