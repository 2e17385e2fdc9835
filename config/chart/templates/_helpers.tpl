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

{{/* The arguments of `flux-sharder run`. toJson keeps a large number from printing as 1e+06. */}}
{{- define "flux-sharder.args" -}}
{{- $args := list "run" }}
{{- $_ := required "set shards to a number or to auto, as in --set shards=4" .Values.shards }}
{{- if and (eq (toString .Values.shards) "auto") .Values.maxShards (gt (int (.Values.minShards | default 1)) (int .Values.maxShards)) }}
  {{- fail "minShards is above maxShards: lower the one or raise the other" }}
{{- end }}
{{- range $name := list
  "shards" "sourceDeployment" "shardConcurrent" "shardCpuRequest" "shardCpuLimit" "shardMemoryRequest" "shardMemoryLimit"
  "groupBy" "namespaceSelector" "releaseSelector" "rebalanceThreshold" "idleWait" "fallbackAfter"
  "minShards" "maxShards" "releasesPerShard" "shrinkAfter" "logLevel" "logEncoding" }}
  {{- $value := index $.Values $name }}
  {{- if not (kindIs "invalid" $value) }}
    {{- $args = append $args (printf "--%s=%s" (kebabcase $name) (ternary $value (toJson $value) (kindIs "string" $value))) }}
  {{- end }}
{{- end }}
{{- with .Values.adoptKeys }}
  {{- $args = append $args (printf "--adopt-keys=%s" (join "," .)) }}
{{- end }}
{{- if .Values.adoptShards }}
  {{- $args = append $args "--adopt-shards" }}
{{- end }}
{{- range $group, $shard := .Values.pins }}
  {{- $args = append $args (printf "--pin=%s=%s" $group $shard) }}
{{- end }}
{{- toYaml (concat $args (list "--flux-namespace=$(RUNTIME_NAMESPACE)" "--enable-leader-election") (.Values.extraArgs | default list)) }}
{{- end }}

{{/* What the operator's pod and the hook's have in common. */}}
{{- define "flux-sharder.pod" -}}
serviceAccountName: flux-sharder
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if index $.Values $field }}
{{ toYaml (pick $.Values $field) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "flux-sharder.container" -}}
{{- with .Values.image -}}
image: {{ printf "%s:%s%s" .repository (.tag | default $.Chart.AppVersion | replace "+" "_") (empty .digest | ternary "" (printf "@%s" .digest)) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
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
Refuses to install where there is nothing to shard. Without a cluster, as in
`helm template`, lookup finds nothing, not even the kubernetes Service.
*/}}
{{- define "flux-sharder.checkNamespace" -}}
{{- if and .Release.IsInstall (lookup "v1" "Service" "default" "kubernetes") }}
  {{- $found := false }}
  {{- range (lookup "apps/v1" "Deployment" .Release.Namespace "").items }}
    {{- $found = or $found (eq .metadata.name ($.Values.sourceDeployment | default "helm-controller")) }}
    {{- range .spec.template.spec.containers }}
      {{- $found = or $found (contains "helm-controller" (print .name " " .image " " .command)) }}
    {{- end }}
  {{- end }}
  {{- if not $found }}
    {{- fail (printf "no Deployment in namespace %s runs helm-controller: install this chart into Flux's namespace, as in --namespace flux-system, or name the Deployment in sourceDeployment" .Release.Namespace) }}
  {{- end }}
{{- end }}
{{- end }}
