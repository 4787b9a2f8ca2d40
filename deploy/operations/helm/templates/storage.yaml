{{- if hasKey .Values.files "cluster.toml" }}
  {{- fail "files: the name cluster.toml is taken by the value `config`" }}
{{- end }}
{{- $head := printf `
[[nodes]]
name = "head"
address = "%s-head:7101"
bind = "0.0.0.0:7101"
roles = ["coordinator", "learner", "replay"]
` .Release.Name }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
  labels: {{- include "troupe.labels" . | nindent 4 }}
data:
  cluster.toml: {{ print .Values.config $head | quote }}
  {{- range $name, $text := .Values.files }}
  {{ quote $name }}: {{ quote $text }}
  {{- end }}

{{- if not .Values.secret }}
{{- $name := print .Release.Name "-secret" }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "troupe.labels" . | nindent 4 }}
data:
  # With a new one, the running nodes would refuse any that restarts.
  secret: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "secret" (randAlphaNum 48 | b64enc) | quote }}
{{- end }}

{{- if .Values.volume.persistent }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-runs
  labels: {{- include "troupe.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.volume.size }}}
{{- else if not .Values.mirror.path }}
  {{- fail "volume.persistent = false needs mirror.path, or the run would be lost with the head's pod" }}
{{- end }}
