{{/* The template of a Job's pods, from the chart's `root`, a `component`, and that one's values as `node`. */}}
{{- define "troupe.pod" -}}
{{- $values := .root.Values -}}
{{- $release := .root.Release.Name -}}
{{- $head := eq .component "head" -}}
{{- $resources := deepCopy (.node.resources | default dict) -}}
{{- if .node.gpus -}}
  {{- $_ := mergeOverwrite $resources (dict "limits" (dict "nvidia.com/gpu" .node.gpus)) -}}
{{- end -}}
{{- if and $head (not $values.volume.persistent) -}}
  {{- $_ := merge $resources (dict "requests" (dict "ephemeral-storage" $values.volume.size)) -}}
{{- end -}}
metadata:
  labels:
    {{- include "troupe.labels" .root | nindent 4 }}
    app.kubernetes.io/component: {{ .component }}
  annotations:
    checksum/config: {{ list $values.config $values.files | toJson | sha256sum | quote }}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  # A Service's variables could be taken for settings of troupe or rclone.
  enableServiceLinks: false
  {{- if $head }}
  # It saves a checkpoint first, and copies it to any mirror.
  terminationGracePeriodSeconds: 600
  {{- end }}
  securityContext:
    runAsNonRoot: true
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: troupe
      image: {{ quote $values.image }}
      args:
        {{- if $head }}
        - node
        - /etc/troupe/cluster.toml
        - --name=head
        - --out=/runs/run
        - --resume
        - --set=cluster.http=0.0.0.0:7100
        {{- with $values.mirror.path }}
        - {{ include "troupe.literal" (print "--set=checkpoint.mirror=" (toJson .)) }}
        {{- end }}
        {{- if .node.gpus }}
        - --set=learners.device=cuda
        {{- end }}
        {{- else }}
        - join
        - {{ $release }}-head:7101
        - --name=$(POD_NAME)
        # The code that the head's config names is in this image, or among the files.
        - --trust
        {{- if .node.gpus }}
        - --set=workers.inference=central
        - --set=workers.device=cuda
        {{- end }}
        {{- end }}
        - --set=cluster.patience_seconds={{ int $values.patienceSeconds }}
        # Given even when it is empty, since a resume keeps what it is not given.
        - --set=cluster.tls={{ if $values.tls.secret }}/etc/troupe-tls{{ end }}
        {{- range .node.set }}
        - {{ include "troupe.literal" (print "--set=" .) }}
        {{- end }}
      env:
        - name: POD_NAME
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        - name: TROUPE_SECRET
          valueFrom:
            secretKeyRef: {name: {{ $values.secret | default (print $release "-secret") | quote }}, key: secret}
        {{- if dig "requests" "cpu" "" $resources }}
        # Without a limit, a node would plan for all of its machine's cores.
        - name: TROUPE_CORES
          valueFrom:
            resourceFieldRef: {resource: requests.cpu}
        {{- end }}
        {{- if and .node.gpus $values.driverPath }}
        - name: LD_LIBRARY_PATH
          value: {{ include "troupe.literal" $values.driverPath }}
        {{- end }}
        {{- range .node.env }}
        - {{ toJson . }}
        {{- end }}
      {{- if $head }}
      {{- with $values.mirror.secret }}
      envFrom:
        - secretRef: {name: {{ quote . }}}
      {{- end }}
      ports:
        - {name: http, containerPort: 7100}
        - {name: nodes, containerPort: 7101}
      # /healthz fails while the head waits for workers, which a restart would not cure, and while
      # checkpoints fail, when a restart would lose all unsaved work. So only readiness asks for it.
      # Nothing answers while the head fetches a checkpoint from the mirror or trains a teacher.
      startupProbe:
        httpGet: {path: /metrics, port: http}
        timeoutSeconds: 5
        periodSeconds: 10
        failureThreshold: {{ div (add $values.patienceSeconds 9) 10 }}
      livenessProbe:
        httpGet: {path: /metrics, port: http}
        timeoutSeconds: 5
        failureThreshold: 12
      readinessProbe:
        httpGet: {path: /healthz, port: http}
        timeoutSeconds: 5
      {{- end }}
      resources: {{ toJson $resources }}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: config, mountPath: /etc/troupe}
        {{- if $values.tls.secret }}
        - {name: tls, mountPath: /etc/troupe-tls}
        {{- end }}
        {{- if $head }}
        - {name: runs, mountPath: /runs}
        {{- end }}
  volumes:
    - name: config
      configMap: {name: {{ $release }}-config}
    {{- with $values.tls.secret }}
    - name: tls
      secret: {secretName: {{ quote . }}, defaultMode: 0440}
    {{- end }}
    {{- if $head }}
    - name: runs
      {{- if $values.volume.persistent }}
      persistentVolumeClaim: {claimName: {{ $release }}-runs}
      {{- else }}
      emptyDir: {}
      {{- end }}
    {{- end }}
{{- end }}
