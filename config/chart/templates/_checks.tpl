{{/* Refuses what the operator would, where the schema cannot say it or could not name the fix. */}}
{{- define "flux-sharder.checkValues" -}}
{{- if gt (include "flux-sharder.poolsFile" . | len) 131072 }}
  {{- fail "pools takes more than 128 KiB as YAML: shorten the patches" }}
{{- end }}
{{- range $name, $kind := include "flux-sharder.allKinds" . | fromJson }}
  {{- $names := list }}
  {{- range .pools }}
    {{- if has .name $names }}
      {{- fail (printf "two pools of %ss have the name %s: give each its own" $name .name) }}
    {{- else if and (ne .name "default") (kindIs "invalid" $kind.count) }}
      {{- fail (printf "there are pools of %ss, and no count for the rest: set %sshards; 0 leaves the rest with the main controller" $name $kind.path) }}
    {{- end }}
    {{- $names = append $names .name }}
    {{- include "flux-sharder.checkPool" (list $kind .) }}
  {{- end }}
  {{- if and (eq (toString .count) "auto") .values.maxShards (gt (int .values.minShards) (int .values.maxShards)) }}
    {{- fail (printf "%sminShards is above %smaxShards: lower the one or raise the other" .path .path) }}
  {{- end }}
  {{- $keys := printf "^((%s)-)?shard(0|[1-9][0-9]*)$" (without $names "default" | join "|") }}
  {{- range .values.pins }}
    {{- if not (regexMatch $keys .) }}
      {{- fail (printf "%spins names %s, which is in no pool of %ss: correct it, or add the pool" $kind.path . $name) }}
    {{- end }}
  {{- end }}
  {{- range .values.adoptKeys }}
    {{- if regexMatch $keys . }}
      {{- fail (printf "%sadoptKeys names %s, which is a shard's own key: leave it out" $kind.path .) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if not (include "flux-sharder.kinds" . | fromJson) }}
  {{- fail "set shards, kustomize.shards or both to a number or to auto, as in --set shards=4" }}
{{- end }}
{{- end }}

{{/* Takes a kind and one of its pools. */}}
{{- define "flux-sharder.checkPool" -}}
{{- $kind := first . }}
{{- with $pool := last . }}
  {{- $selects := print (.namespaceSelector | default "") (.selector | default "") | trim }}
  {{- $count := ternary $kind.count .shards (eq .name "default") }}
  {{- if and (eq .name "default") $selects }}
    {{- fail "pool default has a selector, but takes whatever no other pool does: leave it out" }}
  {{- else if and (ne .name "default") (not $selects) }}
    {{- fail (printf "pool %s selects nothing in particular: give it a namespaceSelector or a selector, or name it default" .name) }}
  {{- else if and (ne .name "default") (kindIs "invalid" .shards) }}
    {{- fail (printf "pool %s has no count: give it shards: 2, or auto" .name) }}
  {{- else if and (or .minShards .maxShards .objectsPerShard) (ne (toString $count) "auto") }}
    {{- fail (printf "pool %s has minShards, maxShards or objectsPerShard, which go with shards: auto: leave them out, or write that" .name) }}
  {{- else if and .maxShards (gt (int .minShards) (int .maxShards)) }}
    {{- fail (printf "pool %s: minShards is above maxShards: lower the one or raise the other" .name) }}
  {{- end }}
  {{- range $resource, $request := (.resources).requests }}
    {{- $limit := index ($pool.resources.limits | default dict) $resource }}
    {{- if and (not (kindIs "invalid" $limit)) $request (gt (include "flux-sharder.amount" $request | float64) (include "flux-sharder.amount" $limit | float64)) }}
      {{- fail (printf "pool %s: resources.requests.%s is above its limit: lower the request or raise the limit" $pool.name $resource) }}
    {{- end }}
  {{- end }}
  {{- range ((.podPatch).spec).containers }}
    {{- $own := or (not .image) (has .name (list "manager" $kind.controller)) (regexMatch "watch-label-selector|leader-election" (print .command .args)) }}
    {{- if and $own (or (kindIs "slice" .command) (kindIs "slice" .args)) }}
      {{- fail (printf "pool %s: podPatch replaces the args or command of container %s: leave them out, and set workers with concurrent" $pool.name .name) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* A quantity, which the schema has checked, as a plain number. */}}
{{- define "flux-sharder.amount" -}}
{{- $unit := regexFind "[a-zA-Z]+$" (toString .) }}
{{- $units := dict "" 1 "m" 1e-3 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "P" 1e15 "E" 1e18 "Ki" 0x1p10 "Mi" 0x1p20 "Gi" 0x1p30 "Ti" 0x1p40 "Pi" 0x1p50 "Ei" 0x1p60 }}
{{- mulf (toString . | trimSuffix $unit) (get $units $unit) }}
{{- end }}

{{/*
Refuses to install where there is nothing to shard, and to drop a kind that still has shards: the operator
and the uninstall hook would lose the right to hand its objects back. Without a cluster, as in
`helm template`, lookup finds nothing, not even the kubernetes Service.
*/}}
{{- define "flux-sharder.checkCluster" -}}
{{- if lookup "v1" "Service" "default" "kubernetes" }}
  {{- $deployments := (lookup "apps/v1" "Deployment" .Release.Namespace "").items }}
  {{- range $kind := include "flux-sharder.allKinds" . | fromJson }}
    {{- $found := false }}
    {{- range $deployments }}
      {{- $ours := eq (dig "labels" "app.kubernetes.io/managed-by" "" .metadata) "flux-sharder" }}
      {{- if and $ours (kindIs "invalid" $kind.count) (hasPrefix $kind.controller .metadata.name) }}
        {{- fail (printf "%sshards is not set, but Deployment %s is still a shard: set it to 0, and leave it out once the shards are gone" $kind.path .metadata.name) }}
      {{- end }}
      {{- $found = or $found (eq .metadata.name ($kind.values.sourceDeployment | default $kind.controller)) }}
      {{- range .spec.template.spec.containers }}
        {{- $found = or $found (contains $kind.controller (print .name " " .image " " .command)) }}
      {{- end }}
    {{- end }}
    {{- if and $.Release.IsInstall (not $found) (not (kindIs "invalid" .count)) }}
      {{- fail (printf "no Deployment in namespace %s runs %s: install this chart into Flux's namespace, as in --namespace flux-system, or name the Deployment in %ssourceDeployment" $.Release.Namespace .controller .path) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
