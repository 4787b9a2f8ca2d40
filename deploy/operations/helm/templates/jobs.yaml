{{- /* Both are Jobs, since anything else would start a node again after the run is over. A status of 2, for a
bad config or a refusal, would only come again. */}}

{{- define "troupe.head" -}}
backoffLimit: {{ int .Values.head.retries }}
podFailurePolicy:
  rules:
    - action: Ignore
      onPodConditions: [{type: DisruptionTarget, status: "True"}]
    - action: FailJob
      onExitCodes: {operator: In, values: [2]}
{{- end }}

{{- define "troupe.workers" -}}
# With retries for each index, no replica's failures end the others.
completionMode: Indexed
backoffLimitPerIndex: {{ int .Values.workers.retries }}
podFailurePolicy:
  rules:
    - action: Ignore
      onPodConditions: [{type: DisruptionTarget, status: "True"}]
    - action: FailIndex
      onExitCodes: {operator: In, values: [2]}
# A status of 0 means that the run is over. Replicas that missed the end would wait for a head in vain.
successPolicy:
  rules: [{succeededCount: 1}]
{{- end }}

{{- range list "head" "workers" }}
---
{{ include "troupe.job" (dict "root" $ "component" . "spec" (include (print "troupe." .) $)) }}
{{- end }}
