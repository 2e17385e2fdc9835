{{- if .Values.broken }}{{ fail "broken on purpose" }}{{ end }}
