# For a scrape job named `troupe`, whose targets are the `cluster.http` of each run's coordinator. Every
# selector names that job, since the chart puts a release's own in its place.
#
# A node that waits gives up after `cluster.patience_seconds`, 10 minutes, and the coordinator's series end
# with it. So an alert about a wait must fire well before that.
groups:
  - name: troupe
    rules:
      # Service discovery drops a target that has gone, which then has no `up` at all.
      - alert: TroupeDown
        expr: up{job="troupe"} == 0 or absent(up{job="troupe"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The coordinator does not answer. The run has failed, is cut off or is over.

      # `cluster.stall_seconds` have passed before this starts to count, and it counts on through a restart.
      # Failing checkpoints also clear `troupe_healthy`, and have an alert of their own.
      - alert: TroupeNoProgress
        expr: |
          last_over_time(troupe_healthy{job="troupe"}[2m]) == 0
          unless (
            troupe_checkpoint_failures{job="troupe"} >= 2
            and (
              changes(troupe_env_steps{job="troupe"}[3m]) > 0 or changes(troupe_updates{job="troupe"}[3m]) > 0
            )
          )
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Steps and updates have stopped. /healthz says what the run waits for.

      - alert: TroupeCheckpointsFailing
        expr: troupe_checkpoint_failures{job="troupe"} >= 2
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} checkpoints in a row have failed. Mend the storage: a restart loses the unsaved work."

      # Keep this at several times `checkpoint.every_seconds`.
      - alert: TroupeCheckpointOld
        expr: troupe_checkpoint_age_seconds{job="troupe"} > 30 * 60
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizeDuration }} of training is in no checkpoint."

      - alert: TroupeMirrorFailing
        expr: troupe_mirror_failures{job="troupe"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} copies to the mirror have failed in a row. The coordinator's log has the reason."

      # Keep this at several times `checkpoint.every_seconds` and the time that a copy takes.
      - alert: TroupeMirrorOld
        expr: troupe_mirror_age_seconds{job="troupe"} > 30 * 60
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizeDuration }} of training is not in the mirror."

      - alert: TroupeNodeMissing
        expr: troupe_node_up{job="troupe"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is not taking part."

      # A node that [[nodes]] does not list loses its series when it goes, and its successor may have another name.
      - alert: TroupeFewerNodes
        expr: |
          max_over_time((count without (node) (troupe_node_up{job="troupe"}))[1h:1m])
          - count without (node) (troupe_node_up{job="troupe"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The run has {{ $value }} fewer unlisted nodes than within the last hour."

      - alert: TroupeNodeSetAside
        expr: troupe_node_set_aside{job="troupe"} == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} gets no workers, since its environment keeps failing."

      # A reason has no series until its first restart, so `increase` would miss a first burst. The counts outlast
      # the coordinator's process, so they start from 0 only where the run was seen without any in the last half hour.
      - alert: TroupeFrequentRestarts
        expr: |
          sum without (reason) (troupe_restarts_total{job="troupe"})
          - min_over_time(
            (
              sum without (reason) (troupe_restarts_total{job="troupe"}) or 0 * (troupe_env_steps{job="troupe"} > 0)
            )[30m:1m]
          ) >= 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} restarts in 30 minutes. restarts.jsonl has the reasons."
