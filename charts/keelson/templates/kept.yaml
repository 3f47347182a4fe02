{{- /*
What Helm makes and upgrades but never removes: deleting a CRD deletes its objects, and the namespace holds the
keys of clusters that were retained. The folder crds/ would not do, since Helm never upgrades what is in it.
*/}}
{{- $kept := list }}
{{- range $path, $_ := .Files.Glob "definitions/keelson/*.yaml" }}
{{- $kept = append $kept ($.Files.Get $path | fromYaml) }}
{{- end }}

{{- /* These may be somebody else's, and are then left as they are. */}}
{{- $shared := list }}
{{- if .Values.snapshotCRDs }}
{{- range $path, $_ := .Files.Glob "definitions/snapshots/*.yaml" }}
{{- $shared = append $shared (omit ($.Files.Get $path | fromYaml) "status") }}
{{- end }}
{{- end }}
{{- if ne .Release.Namespace "keelson-system" }}
{{- $shared = append $shared (dict "apiVersion" "v1" "kind" "Namespace" "metadata" (dict "name" "keelson-system")) }}
{{- end }}
{{- range $shared }}
{{- $live := lookup .apiVersion .kind "" .metadata.name }}
{{- $owner := dig "metadata" "annotations" dict $live }}
{{- if or (not $live) (and (eq (get $owner "meta.helm.sh/release-name") $.Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") $.Release.Namespace)) }}
{{- $kept = append $kept . }}
{{- end }}
{{- end }}

{{- range $kept }}
---
{{ merge . (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
