{{/*
Refuses the values that would render a harmful manifest, which Helm applies before the operator can refuse them.
The schema checks the form of each value, and the operator checks the rest when it starts.
*/}}
{{- define "flux-sharder.checkValues" -}}
{{- /* Without a kind, the operator and the uninstall hook would have no right to any object. */}}
{{- if not (include "flux-sharder.kinds" . | fromJson) }}
  {{- fail "set shards, kustomize.shards or both to a number or to auto, as in --set shards=4" }}
{{- end }}
{{- range $name, $kind := include "flux-sharder.allKinds" . | fromJson }}
  {{- range $pool := .pools }}
    {{- if ne .name "default" }}
      {{- include "flux-sharder.checkPool" (list $name $kind $pool) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Takes the name of a kind, the kind, and one of its named pools. The policy that protects pools would pass over
the pools of a kind that has no count, and would give every object to a pool that has no selector or an empty one.
*/}}
{{- define "flux-sharder.checkPool" -}}
{{- $kind := index . 1 }}
{{- $pool := last . }}
{{- if kindIs "invalid" $kind.count }}
  {{- fail (printf "there are pools of %ss, and no count for the rest: set %sshards; 0 leaves the rest with the main controller" (first .) $kind.path) }}
{{- end }}
{{- $selectors := pick $pool "namespaceSelector" "selector" }}
{{- if not $selectors }}
  {{- fail (printf "pool %s selects nothing in particular: give it a namespaceSelector or a selector, or name it default" $pool.name) }}
{{- end }}
{{- range $field, $selector := $selectors }}
  {{- if not (include "flux-sharder.requirements" $selector) }}
    {{- fail (printf "pool %s: %s is empty, which would match everything: give it a value, in quotes if it starts with !, or leave it out" $pool.name $field) }}
  {{- end }}
{{- end }}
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
