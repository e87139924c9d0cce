# The one source of the rules. A Prometheus without the operator reads what stands below `spec`:
#   sed '1,/^spec:/d' rules.yaml > rules.yml
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: stream-cp
spec:
  groups:
    # One group, because each rule reads what those above it have just recorded.
    - name: stream-cp
      rules:
        # Counts are summed over workers before any division. An average of ratios would weigh an idle worker
        # like a busy one.
        - record: scope:stream_cp_first_outcomes:increase1h
          expr: sum by (job, outcome) (increase(stream_cp_outcomes_total{status!~"warming_up|deferred"}[1h]))
          labels: {scope: all}
        - record: scope:stream_cp_first_outcomes:increase1h
          expr: sum by (job, class, outcome) (increase(stream_cp_class_outcomes_total[1h]))
          labels: {scope: class}
        - record: scope:stream_cp_first_outcomes:increase1h
          expr: sum by (job, group, outcome) (increase(stream_cp_group_outcomes_total[1h]))
          labels: {scope: group}
        - record: scope:stream_cp_first_outcomes:increase1h
          expr: sum by (job, variant, outcome) (increase(stream_cp_variant_outcomes_total[1h]))
          labels: {scope: variant}
        - record: scope:stream_cp_first_outcomes:increase1h
          expr: sum by (job, variant, other, outcome) (increase(stream_cp_compared_outcomes_total[1h]))
          labels: {scope: compared}
        # Counters only rise, so what corrections add and remove is counted apart, and netted off here.
        - record: scope:stream_cp_revised_outcomes:increase1h
          expr: sum by (job, outcome, change) (increase(stream_cp_revised_outcomes_total{status!~"warming_up|deferred"}[1h]))
          labels: {scope: all}
        - record: scope:stream_cp_revised_outcomes:increase1h
          expr: sum by (job, class, outcome, change) (increase(stream_cp_revised_class_outcomes_total[1h]))
          labels: {scope: class}
        - record: scope:stream_cp_revised_outcomes:increase1h
          expr: sum by (job, group, outcome, change) (increase(stream_cp_revised_group_outcomes_total[1h]))
          labels: {scope: group}
        - record: scope:stream_cp_revised_outcomes:increase1h
          expr: sum by (job, variant, outcome, change) (increase(stream_cp_revised_variant_outcomes_total[1h]))
          labels: {scope: variant}
        - record: scope:stream_cp_revised_outcomes:increase1h
          expr: sum by (job, variant, other, outcome, change) (increase(stream_cp_revised_compared_outcomes_total[1h]))
          labels: {scope: compared}
        - record: scope:stream_cp_outcomes:increase1h
          expr: |
            clamp_min(
              scope:stream_cp_first_outcomes:increase1h
              + ignoring (change) scope:stream_cp_revised_outcomes:increase1h{change="added"}
              - ignoring (change) scope:stream_cp_revised_outcomes:increase1h{change="removed"},
            0)
            or scope:stream_cp_first_outcomes:increase1h
        - record: scope:stream_cp_judged:increase1h
          expr: sum without (outcome) (scope:stream_cp_outcomes:increase1h)
        - record: scope:stream_cp_error_rate:ratio1h
          expr: |
            scope:stream_cp_outcomes:increase1h{outcome="missed"}
            / ignoring (outcome) (scope:stream_cp_judged:increase1h > 0)

        # A region is held to the level that it was made at, however late its label comes.
        - record: job:stream_cp_expected_misses:increase1h
          expr: |
            clamp_min(
              sum by (job) (increase(stream_cp_expected_misses_total[1h]))
              + sum by (job) (increase(stream_cp_revised_expected_misses_total{change="added"}[1h]))
              - sum by (job) (increase(stream_cp_revised_expected_misses_total{change="removed"}[1h])),
            0)
            or sum by (job) (increase(stream_cp_expected_misses_total[1h]))
        - record: scope:stream_cp_error_rate:target
          expr: |
            job:stream_cp_expected_misses:increase1h
            / on (job) group_right () (scope:stream_cp_judged:increase1h{scope="all"} > 0)

        - record: job:stream_cp_predictions:increase1h
          expr: sum by (job) (increase(stream_cp_predictions_total[1h]))
        - record: job:stream_cp_joined:increase1h
          expr: sum by (job) (increase(stream_cp_labels_total{result="joined"}[1h]))
        # With default labels or variants, more regions are labelled than labels join.
        - record: job:stream_cp_labelled:increase1h
          expr: |
            sum by (job) (increase(stream_cp_outcomes_total[1h])) > job:stream_cp_joined:increase1h
            or job:stream_cp_joined:increase1h
        - record: job:stream_cp_expired:increase1h
          expr: sum by (job) (increase(stream_cp_expired_total[1h]))
        - record: job:stream_cp_records:increase1h
          expr: |
            job:stream_cp_predictions:increase1h
            + sum by (job) (increase(stream_cp_duplicate_events_total[1h]))
            + sum by (job) (increase(stream_cp_labels_total[1h]))
            + sum by (job) (increase(stream_cp_rejected_total[1h]))
        # `increase` cannot see what a series held at its first scrape, so a new series counts in full.
        - record: job:stream_cp_alarms:increase1h
          expr: |
            sum by (job, kind) (
              max_over_time(stream_cp_alarms_total[1h]) unless last_over_time(stream_cp_alarms_total[1d] offset 1h)
              or increase(stream_cp_alarms_total[1h])
            )
        - record: job:stream_cp_finding:max
          expr: max by (job, code) (stream_cp_finding)
        # The jobs that should be serving. A pod that is gone leaves no `up` behind, so this rule remembers its own
        # result, which outlasts a day of Prometheus being down. `job:stream_cp_wanted` is yours to record: 1 for a
        # job that may never have had a target, and 0 to retire one.
        - record: job:stream_cp_known:group
          expr: |
            group by (job) (
              up{job=~".*stream-cp.*"} or stream_cp_ready or job:stream_cp_wanted
              or last_over_time(job:stream_cp_known:group[1d])
            )
            unless on (job) job:stream_cp_wanted == 0

        # Whether regions miss too often is for the workers' verdict to say. Its findings need no `for`.
        - alert: StreamCpErrorRateHigh
          expr: max by (job) (job:stream_cp_finding:max{code="recent_misses"}) == 1
          labels: {severity: critical}
          annotations:
            summary: The lower bound on the job's error rate is lately above its target.
            runbook_url: docs/operations.md#streamcperrorratehigh
        - alert: StreamCpDrift
          expr: max by (job) (job:stream_cp_finding:max{code="drift"}) == 1
          labels: {severity: warning}
          annotations:
            summary: New scores no longer resemble earlier ones, and the level is at risk.
            runbook_url: docs/operations.md#streamcpdrift

        # Four findings have no alert: `left_out` and `uneven` break no promise, `idle` may be a quiet night, and
        # `out_of_order` is found only in files.
        - alert: StreamCpGuaranteeBroken
          expr: job:stream_cp_finding:max{code=~"misses|recent_misses|group_misses"} == 1
          labels: {severity: warning}
          annotations:
            summary: Regions miss too often, by more than chance explains ({{ $labels.code }}).
            runbook_url: docs/operations.md#streamcpguaranteebroken
        - alert: StreamCpLabelsOfOneClass
          expr: job:stream_cp_finding:max{code="one_class"} == 1
          labels: {severity: warning}
          annotations:
            summary: Nearly all labels are of one class, and most events have none.
            runbook_url: docs/operations.md#streamcplabelsofoneclass
        # Where labels take seconds, a short pause of their producer is a finding too.
        - alert: StreamCpLabelsOverdue
          expr: job:stream_cp_finding:max{code="unlabelled"} == 1
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: Predictions are overdue for a label, so the true error rate may be higher than shown.
            runbook_url: docs/operations.md#streamcplabelsoverdue
        - alert: StreamCpLateMisses
          expr: job:stream_cp_finding:max{code="late_misses"} == 1
          labels: {severity: warning}
          annotations:
            summary: Misses are labelled later than the rest, so the error rate lacks the latest ones.
            runbook_url: docs/operations.md#streamcplatemisses
        # On a busy stream, one burst of odd events is a finding too.
        - alert: StreamCpPredictionShift
          expr: job:stream_cp_finding:max{code="prediction_shift"} == 1
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: The latest predictions are unlike any that were calibrated on.
            runbook_url: docs/operations.md#streamcppredictionshift
        - alert: StreamCpUninformative
          expr: job:stream_cp_finding:max{code="uninformative"} == 1
          labels: {severity: warning}
          annotations:
            summary: Many regions are unbounded or hold every class.
            runbook_url: docs/operations.md#streamcpuninformative
        - alert: StreamCpUnknownLabels
          expr: job:stream_cp_finding:max{code="unknown_labels"} == 1
          labels: {severity: warning}
          annotations:
            summary: Many labels are of classes that no prediction names.
            runbook_url: docs/operations.md#streamcpunknownlabels
        # The finding goes by the totals, and outlasts its cause. So an hour in which little is lost ends the alert.
        - alert: StreamCpLostRecords
          expr: |
            job:stream_cp_finding:max{code="lost_records"} == 1
            unless on (job) (
              sum by (job) (increase(stream_cp_rejected_total[1h]))
              + sum by (job) (increase(stream_cp_duplicate_events_total[1h]))
              + sum by (job) (increase(stream_cp_labels_total{result=~"duplicate|orphaned"}[1h]))
              < sum by (job) (increase(stream_cp_labels_total[1h])) / 100
            )
          labels: {severity: warning}
          annotations:
            summary: Many records were rejected, repeated or orphaned.
            runbook_url: docs/operations.md#streamcplostrecords
        - alert: StreamCpGroupLimit
          expr: job:stream_cp_finding:max{code="group_limit"} == 1
          labels: {severity: warning}
          annotations:
            summary: Groups past calibration.max_groups share a pool, and have no promise of their own.
            runbook_url: docs/operations.md#streamcpgrouplimit

        # Where 20 labels an hour are usual, a twentieth of the usual number is no accident. The bar falls with
        # the predictions, so that a quiet night is not blamed. With no labels at all, it holds until one comes.
        - alert: StreamCpLabelsStopped
          expr: |
            job:stream_cp_joined:increase1h <= avg_over_time(job:stream_cp_joined:increase1h[1d]) / 20
              * clamp_max(job:stream_cp_predictions:increase1h / avg_over_time(job:stream_cp_predictions:increase1h[1d]), 1)
            and job:stream_cp_predictions:increase1h >= 100
            and on (job) (
              avg_over_time(job:stream_cp_joined:increase1h[1d]) >= 20
              or last_over_time(ALERTS{alertname="StreamCpLabelsStopped", alertstate="firing"}[1d])
            )
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Predictions go on, but almost no label has joined for an hour. The error rate is unknown.
            runbook_url: docs/operations.md#streamcplabelsstopped
        - alert: StreamCpPredictionsExpiring
          expr: |
            (job:stream_cp_expired:increase1h >= 20)
            / (job:stream_cp_expired:increase1h + job:stream_cp_labelled:increase1h) > 0.05
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value | humanizePercentage }} of predictions expire unlabelled, so the error rate may flatter."
            runbook_url: docs/operations.md#streamcppredictionsexpiring
        - alert: StreamCpStuckWarmingUp
          expr: |
            sum by (job) (increase(stream_cp_predictions_total{status="warming_up"}[1h]))
            / (job:stream_cp_predictions:increase1h >= 100) > 0.5
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: "{{ $value | humanizePercentage }} of regions are still warming up, and rule nothing out."
            runbook_url: docs/operations.md#streamcpstuckwarmingup
        - alert: StreamCpDeadLetters
          expr: |
            (sum by (job, reason) (increase(stream_cp_rejected_total[1h])) >= 10)
            / on (job) group_left job:stream_cp_records:increase1h > 0.001
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value | humanizePercentage }} of records are rejected as {{ $labels.reason }}."
            runbook_url: docs/operations.md#streamcpdeadletters
        # A twelfth of the last hour's records is five minutes of work.
        - alert: StreamCpLagging
          expr: sum by (job) (stream_cp_lag) > 1000 > job:stream_cp_records:increase1h / 12
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Workers are {{ $value | humanize }} records behind.
            runbook_url: docs/operations.md#streamcplagging
        # The kubelet restarts a hung worker after over 120 s, and may first back off for five minutes. The gauge
        # then starts from 0, perhaps on another worker. So this has a window in place of a `for`. Kafka aborts the
        # transaction of a producer that has died within 70 s by default, which wakes nobody.
        - alert: StreamCpNoProgress
          expr: max by (job, topic, partition) (max_over_time(stream_cp_stalled_seconds[10m])) > 90
          labels: {severity: critical}
          annotations:
            summary: Records wait in partition {{ $labels.partition }} of {{ $labels.topic }}, and none is served.
            runbook_url: docs/operations.md#streamcpnoprogress
        # Compaction, a snapshot or a reset can need as much again as the state takes.
        - alert: StreamCpDiskFilling
          expr: stream_cp_disk_free_bytes < stream_cp_disk_bytes / 2
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Worker {{ $labels.instance }} has only {{ $value | humanize }}B of disk left for its state.
            runbook_url: docs/operations.md#streamcpdiskfilling
        - alert: StreamCpWorkerDown
          expr: up{job=~".*stream-cp.*"} == 0 or stream_cp_ready == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Worker {{ $labels.instance }} does not answer, or is not ready.
            runbook_url: docs/operations.md#streamcpworkerdown
        # If no job is known at all, these rules were loaded for one that never came up. That alert has no `job`.
        - alert: StreamCpNotServing
          expr: (job:stream_cp_known:group unless on (job) stream_cp_ready == 1) or absent(job:stream_cp_known:group)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No worker is ready, so events may be getting no regions.
            runbook_url: docs/operations.md#streamcpnotserving
