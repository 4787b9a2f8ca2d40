apiVersion: v1
kind: Service
metadata:
  name: troupe-head
spec:
  clusterIP: None
  # The head is ready only while it is healthy, and the workers and Prometheus must find it at other times too.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: troupe, app.kubernetes.io/component: head}
  ports:
    - {name: http, port: 7100}
    - {name: nodes, port: 7101}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: troupe-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
# A StatefulSet would start the head again after the run is over.
apiVersion: batch/v1
kind: Job
metadata:
  name: troupe-head
spec:
  # For the whole run: the count is never reset.
  backoffLimit: 100
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      # A bad config would only fail again.
      - action: FailJob
        onExitCodes: {operator: In, values: [2]}
  template:
    metadata:
      labels: {app.kubernetes.io/name: troupe, app.kubernetes.io/component: head}
    spec:
      restartPolicy: Never
      # It saves a checkpoint first.
      terminationGracePeriodSeconds: 600
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: troupe
          image: troupe:0.3.0
          args: [node, /etc/troupe/cluster.toml, --name=head, --out=/runs/run, --resume]
          env:
            - name: TROUPE_SECRET
              valueFrom:
                secretKeyRef: {name: troupe, key: secret}
          ports:
            - {name: http, containerPort: 7100}
            - {name: nodes, containerPort: 7101}
          # /healthz fails while the head waits for workers, which a restart would not cure, and while
          # checkpoints fail, when a restart would lose all unsaved work. So only readiness asks for it.
          startupProbe:
            httpGet: {path: /metrics, port: http}
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /metrics, port: http}
            timeoutSeconds: 5
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 2, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/troupe}
            - {name: runs, mountPath: /runs}
      volumes:
        - name: config
          configMap: {name: troupe}
        - name: runs
          persistentVolumeClaim: {claimName: troupe-runs}
