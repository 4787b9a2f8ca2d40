{{- define "troupe.labels" -}}
app.kubernetes.io/name: troupe
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "troupe.headLabels" -}}
{{ include "troupe.labels" . }}
app.kubernetes.io/component: head
{{- end }}

{{/* Kubernetes expands $(NAME) in arguments and variables, and reads $$ as $. */}}
{{- define "troupe.literal" -}}
{{ replace "$" "$$" . | quote }}
{{- end }}

{{/* A Job, from the chart's `root`, a `component`, and the `spec` that cannot change while the Job exists.
Replacing the head's would let two heads write one run, so an upgrade that needs it is refused as a whole. */}}
{{- define "troupe.job" -}}
{{- $release := .root.Release -}}
{{- $name := printf "%s-%s" $release.Name .component -}}
{{- $node := get .root.Values .component -}}
{{- $spec := fromYaml .spec -}}
{{- $pod := include "troupe.pod" (dict "root" .root "component" .component "node" $node) | fromYaml -}}
{{- with $spec.Error | default $pod.Error }}{{ fail . }}{{ end -}}
{{- $_ := set $spec "template" (mergeOverwrite $pod (dict "spec" ($node.pod | default dict))) -}}
{{- /* toYaml would change or drop it in silence. */ -}}
{{- if regexMatch `[\x7f-\x9f\x{fffe}\x{ffff}]` (toJson $spec) -}}
  {{- fail (printf "a value for the Job %s has a control character" $name) -}}
{{- end -}}
{{- $checksum := toJson $spec | sha256sum -}}
{{- with lookup "batch/v1" "Job" $release.Namespace $name -}}
  {{- if ne $checksum (dig "metadata" "annotations" "checksum/spec" "" .) -}}
    {{- fail (printf "this changes the Job %s. Stop the run, which saves a checkpoint, and repeat the command: kubectl delete jobs -n %s -l app.kubernetes.io/instance=%s --cascade=foreground" $name $release.Namespace $release.Name) -}}
  {{- end -}}
{{- else -}}
  {{- range (lookup "v1" "Pod" $release.Namespace "").items -}}
    {{- if and (eq $name (dig "metadata" "labels" "batch.kubernetes.io/job-name" "" .)) (eq .status.phase "Running") -}}
      {{- fail (printf "the pod %s is still running. Repeat the command once it has gone" .metadata.name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  labels: {{- include "troupe.labels" .root | nindent 4 }}
  annotations: {checksum/spec: {{ quote $checksum }}}
spec:
  {{- with $node.replicas }}
  completions: {{ int . }}
  parallelism: {{ int . }}
  {{- end }}
  {{- toYaml $spec | nindent 2 }}
{{- end }}
