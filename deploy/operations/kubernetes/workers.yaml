# Without `completions`, a Job replaces its pods until one exits with 0, as all do when the run is over.
apiVersion: batch/v1
kind: Job
metadata:
  name: troupe-workers
spec:
  parallelism: 4
  # For all pods together and the whole run. Past it, Kubernetes ends the healthy workers too.
  backoffLimit: 1000
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      labels: {app.kubernetes.io/name: troupe, app.kubernetes.io/component: worker}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: troupe
          image: troupe:0.3.0
          args: [node, /etc/troupe/cluster.toml, --name=$(POD_NAME)]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: TROUPE_SECRET
              valueFrom:
                secretKeyRef: {name: troupe, key: secret}
          resources:
            requests: {cpu: 2, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/troupe}
      volumes:
        - name: config
          configMap: {name: troupe}
