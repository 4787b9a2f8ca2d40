{{- /* It starts the Service's name, and the host names of up to 100,000 workers. */}}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,48}$" .Release.Name) }}
  {{- fail "a release's name must start with a letter, and have at most 49 letters, digits and hyphens" }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-head
  labels: {{- include "troupe.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # The head is ready only while it is healthy, and the workers must find it at other times too.
  publishNotReadyAddresses: true
  selector: {{- include "troupe.headLabels" . | nindent 4 }}
  ports:
    - {name: http, port: 7100}
    - {name: nodes, port: 7101}

{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-nodes
  labels: {{- include "troupe.labels" . | nindent 4 }}
spec:
  # Workers listen on neither port.
  podSelector:
    matchLabels: {{- include "troupe.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7101}]
      from:
        - podSelector:
            matchLabels: {{- include "troupe.labels" . | nindent 14 }}
    {{- /* An empty `from` would admit everybody. */}}
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports: [{port: 7100}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
