{{- /*
What Helm makes and upgrades but never removes: deleting a CRD deletes its objects, and the namespace holds the
keys of clusters that were retained. The folder crds/ would not do, since Helm never upgrades what is in it.
*/}}
{{- $kept := list }}
{{- range $path, $_ := .Files.Glob "definitions/keelson/*.yaml" }}
{{- $kept = append $kept ($.Files.Get $path | fromYaml) }}
{{- end }}
{{- if not $kept }}
{{- fail "this copy of the chart has lost the folders that a checkout links to; use charts/keelson from the archive that `make dist` writes" }}
{{- end }}

{{- /*
These may be somebody else's, and are then left as they are. Under Argo CD a lookup finds nothing, and only the list of
API versions shows that the cluster has the snapshot CRDs.
*/}}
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
{{- $served := and .spec (regexMatch (printf "[[ ]%s/" (dig "spec" "group" "" .)) (toString $.Capabilities.APIVersions)) }}
{{- if or (not (or $live $served)) (and (eq (get $owner "meta.helm.sh/release-name") $.Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") $.Release.Namespace)) }}
{{- $kept = append $kept . }}
{{- end }}
{{- end }}

{{- /* Argo CD stops rendering the snapshot CRDs once it has made them. It must then neither prune them nor report a difference. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" "argocd.argoproj.io/compare-options" "IgnoreExtraneous" }}
{{- range $kept }}
---
{{ merge . (dict "metadata" (dict "annotations" $keep)) | toYaml }}
{{- end }}
