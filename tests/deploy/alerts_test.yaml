# For `promtool test rules`. A series has one value a minute, and a case without `exp_alerts` expects silence.
rule_files: [../../deploy/operations/prometheus/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a target that stays down, one that restarts, and another job's
    interval: 1m
    input_series:
      - {series: 'up{job="troupe", instance="dead"}', values: 1x4 0x20}
      - {series: 'up{job="troupe", instance="restarted"}', values: 1x7 0x2 1x14}
      - {series: 'up{job="other", instance="dead"}', values: 0x25}
    alert_rule_test:
      - {alertname: TroupeDown, eval_time: 9m}
      - alertname: TroupeDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: troupe, instance: dead}
            exp_annotations: &down
              summary: The coordinator does not answer. The run has failed, is cut off or is over.

  - name: a target that service discovery drops
    interval: 1m
    input_series:
      - {series: 'up{job="troupe", instance="gone"}', values: 1x4 stale}
    alert_rule_test:
      - alertname: TroupeDown
        eval_time: 10m
        exp_alerts:
          - {exp_labels: {severity: critical, job: troupe}, exp_annotations: *down}

  - name: bad health is a stall only if neither steps nor updates rise
    interval: 1m
    input_series:
      - {series: 'troupe_healthy{job="troupe", instance="stalled"}', values: 1x4 0x6 stale}
      - {series: 'troupe_healthy{job="troupe", instance="paused"}', values: 1x25}
      - {series: 'troupe_env_steps{job="troupe", instance="paused"}', values: 100x25}
      - {series: 'troupe_healthy{job="troupe", instance="sampling"}', values: 0x25}
      - {series: 'troupe_checkpoint_failures{job="troupe", instance="sampling"}', values: 2x25}
      - {series: 'troupe_env_steps{job="troupe", instance="sampling"}', values: 0+100x25}
      - {series: 'troupe_healthy{job="troupe", instance="offline"}', values: 0x25}
      - {series: 'troupe_checkpoint_failures{job="troupe", instance="offline"}', values: 2x25}
      - {series: 'troupe_updates{job="troupe", instance="offline"}', values: 0+100x25}
      - {series: 'troupe_healthy{job="troupe", instance="both"}', values: 1x4 0x20}
      - {series: 'troupe_checkpoint_failures{job="troupe", instance="both"}', values: 0x4 2x20}
      - {series: 'troupe_env_steps{job="troupe", instance="both"}', values: 100x25}
    alert_rule_test:
      - {alertname: TroupeNoProgress, eval_time: 7m}
      - alertname: TroupeNoProgress
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: troupe, instance: stalled}
            exp_annotations: &stalled
              summary: Steps and updates have stopped. /healthz says what the run waits for.
          - {exp_labels: {severity: critical, job: troupe, instance: both}, exp_annotations: *stalled}

  - name: a coordinator that keeps restarting without progress, and one that takes two minutes to start
    interval: 1m
    input_series:
      - {series: 'troupe_healthy{job="troupe", instance="looping"}', values: 0 0 stale 0 0 stale 0}
      - {series: 'troupe_healthy{job="troupe", instance="starting"}', values: _ 0 0 0 1 1 1}
    alert_rule_test:
      - alertname: TroupeNoProgress
        eval_time: 4m
        exp_alerts:
          - {exp_labels: {severity: critical, job: troupe, instance: looping}, exp_annotations: *stalled}

  - name: a mirror that fails, one that fails once, and one that is slow
    interval: 1m
    input_series:
      - {series: 'troupe_mirror_failures{job="troupe", instance="failing"}', values: 0+1x10 0}
      - {series: 'troupe_mirror_failures{job="troupe", instance="once"}', values: 0x4 1 1 0x10}
      - {series: 'troupe_mirror_age_seconds{job="troupe", instance="slow"}', values: 0+60x31 60}
    alert_rule_test:
      - {alertname: TroupeMirrorFailing, eval_time: 5m}
      - alertname: TroupeMirrorFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: troupe, instance: failing}
            exp_annotations:
              summary: 6 copies to the mirror have failed in a row. The coordinator's log has the reason.
      - {alertname: TroupeMirrorFailing, eval_time: 11m}
      - {alertname: TroupeMirrorOld, eval_time: 30m}
      - alertname: TroupeMirrorOld
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, job: troupe, instance: slow}
            exp_annotations: {summary: 31m 0s of training is not in the mirror.}
      - {alertname: TroupeMirrorOld, eval_time: 32m}

  - name: checkpoints fail, and then one is saved
    interval: 1m
    input_series:
      - {series: 'troupe_checkpoint_failures{job="troupe"}', values: 0+1x40 0}
      - {series: 'troupe_checkpoint_age_seconds{job="troupe"}', values: 0+60x40 0}
    alert_rule_test:
      - {alertname: TroupeCheckpointsFailing, eval_time: 1m}
      - alertname: TroupeCheckpointsFailing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: troupe}
            exp_annotations:
              summary: "2 checkpoints in a row have failed. Mend the storage: a restart loses the unsaved work."
      - {alertname: TroupeCheckpointOld, eval_time: 30m}
      - alertname: TroupeCheckpointOld
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, job: troupe}
            exp_annotations: {summary: 31m 0s of training is in no checkpoint.}
      - {alertname: TroupeCheckpointsFailing, eval_time: 41m}
      - {alertname: TroupeCheckpointOld, eval_time: 41m}

  - name: a listed node is lost, and an unlisted one is replaced
    interval: 1m
    input_series:
      - {series: 'troupe_node_up{job="troupe", node="listed"}', values: 1x4 0x20}
      - {series: 'troupe_node_up{job="troupe", node="old"}', values: 1x4 stale}
      - {series: 'troupe_node_up{job="troupe", node="new"}', values: _x8 1x17}
    alert_rule_test:
      - {alertname: TroupeNodeMissing, eval_time: 9m}
      - alertname: TroupeNodeMissing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: troupe, node: listed}
            exp_annotations: {summary: listed is not taking part.}
      - {alertname: TroupeFewerNodes, eval_time: 10m}

  - name: an unlisted node is lost for good
    interval: 1m
    input_series:
      - {series: 'troupe_node_up{job="troupe", node="head"}', values: 1x70}
      - {series: 'troupe_node_up{job="troupe", node="unlisted"}', values: 1x4 stale}
    alert_rule_test:
      - {alertname: TroupeFewerNodes, eval_time: 9m}
      - alertname: TroupeFewerNodes
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: troupe}
            exp_annotations: {summary: The run has 1 fewer unlisted nodes than within the last hour.}
      - {alertname: TroupeFewerNodes, eval_time: 66m}

  - name: a node is set aside for a while
    interval: 1m
    input_series:
      - {series: 'troupe_node_set_aside{job="troupe", node="bad"}', values: 0 1 0}
      - {series: 'troupe_node_set_aside{job="troupe", node="good"}', values: 0 0 0}
    alert_rule_test:
      - alertname: TroupeNodeSetAside
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, job: troupe, node: bad}
            exp_annotations: {summary: "bad gets no workers, since its environment keeps failing."}
      - {alertname: TroupeNodeSetAside, eval_time: 2m}

  - name: a run's first restarts come in a burst
    interval: 1m
    input_series:
      - {series: 'troupe_env_steps{job="troupe"}', values: 100+100x50}
      - {series: 'troupe_restarts_total{job="troupe", reason="failed"}', values: _x10 4x40}
      - {series: 'troupe_restarts_total{job="troupe", reason="rollback"}', values: _x12 1x38}
    alert_rule_test:
      - {alertname: TroupeFrequentRestarts, eval_time: 11m}
      - alertname: TroupeFrequentRestarts
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: troupe}
            exp_annotations: {summary: 5 restarts in 30 minutes. restarts.jsonl has the reasons.}
      - {alertname: TroupeFrequentRestarts, eval_time: 41m}

  - name: old restarts do not count again when the coordinator comes back
    interval: 1m
    input_series:
      - {series: 'troupe_env_steps{job="troupe"}', values: 100x9 stale _x3 0 100x35}
      - {series: 'troupe_restarts_total{job="troupe", reason="failed"}', values: 50x9 stale _x4 50x35}
    alert_rule_test:
      - {alertname: TroupeFrequentRestarts, eval_time: 16m}
      - {alertname: TroupeFrequentRestarts, eval_time: 44m}
