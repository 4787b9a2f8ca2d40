{{- if .Values.monitoring.enabled }}
{{- $job := printf "troupe/%s/%s" .Release.Namespace .Release.Name }}
{{- $labels := merge (include "troupe.labels" . | fromYaml) .Values.monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}-head
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "troupe.headLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: 30s
      # The alerts follow a run's series from one pod of the head to the next.
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ $job }}}
        - {action: replace, targetLabel: instance, replacement: {{ .Release.Name }}-head}
        - {action: labeldrop, regex: pod}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}-alerts
  labels: {{ toJson $labels }}
spec:
  {{- .Files.Get "alerts.yaml" | replace `job="troupe"` (printf "job=%q" $job) | nindent 2 }}
{{- end }}
