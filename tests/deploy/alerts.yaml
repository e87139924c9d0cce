# For `promtool test rules`. In each case one job should be alerted on, and its neighbours, which come close, not.
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - name: the error rate is summed over workers, and only the verdict says that it is too high
    interval: 1m
    input_series:
      # Without a job that serves, StreamCpNotServing would fire.
      - &serving {series: 'stream_cp_ready{job="serving"}', values: 1x400}
      - {series: 'stream_cp_finding{job="high", code="recent_misses", partition="all"}', values: 1x70}
      - {series: 'stream_cp_finding{job="high", code="recent_misses", partition="0"}', values: 0x70}
      - {series: 'stream_cp_outcomes_total{job="unjudged", status="calibrated", outcome="missed"}', values: 0+15x70}
      - {series: 'stream_cp_alarms_total{job="unjudged", kind="drift"}', values: 0x60 1x10}
      # 10% in all. The mean of the two workers' ratios is 55%.
      - {series: 'stream_cp_target_error_rate{job="uneven"}', values: 0.1x70}
      - {series: 'stream_cp_outcomes_total{job="uneven", instance="a", outcome="missed"}', values: 0+1x70}
      - {series: 'stream_cp_outcomes_total{job="uneven", instance="b", outcome="missed"}', values: 0+99x70}
      - {series: 'stream_cp_outcomes_total{job="uneven", instance="b", outcome="covered"}', values: 0+900x70}
    alert_rule_test:
      - eval_time: 70m
        alertname: StreamCpErrorRateHigh
        exp_alerts:
          - exp_labels: {job: high, severity: critical}
            exp_annotations:
              summary: The lower bound on the job's error rate is lately above its target.
              runbook_url: docs/operations.md#streamcperrorratehigh
    promql_expr_test:
      - expr: round(scope:stream_cp_error_rate:ratio1h{job="uneven"}, 0.01)
        eval_time: 70m
        exp_samples: [{labels: '{job="uneven", scope="all"}', value: 0.1}]
      - expr: &firing sum by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="StreamCpErrorRateHigh", job="high"}', value: 1}
          - {labels: '{alertname="StreamCpGuaranteeBroken", job="high"}', value: 1}

  - name: an alarm from before the first scrape is counted for an hour
    interval: 1m
    input_series:
      - {series: 'stream_cp_alarms_total{job="drift", kind="drift"}', values: _x10 1x150}
    promql_expr_test:
      - expr: sum(job:stream_cp_alarms:increase1h)
        eval_time: 10m
        exp_samples: [{value: 1}]
      - expr: sum(job:stream_cp_alarms:increase1h)
        eval_time: 80m
        exp_samples: [{value: 0}]

  - name: a finding in any partition alerts until it clears, though it stood before the first scrape
    interval: 1m
    input_series:
      - *serving
      - {series: 'stream_cp_finding{job="misses", code="misses", partition="0"}', values: 1x90 0x5}
      - {series: 'stream_cp_finding{job="recent_misses", code="recent_misses", partition="0"}', values: 1x90 0x5}
      - {series: 'stream_cp_finding{job="group_misses", code="group_misses", partition="0"}', values: 1x90 0x5}
      - {series: 'stream_cp_finding{job="unlabelled", code="unlabelled", partition="0"}', values: 1x90 0x5}
      - {series: 'stream_cp_finding{job="late_misses", code="late_misses", partition="0"}', values: 1x90 0x5}
      - {series: 'stream_cp_finding{job="prediction_shift", code="prediction_shift", partition="0"}', values: 1x90 0x5}
      - {series: 'stream_cp_finding{job="drift", code="drift", partition="0"}', values: 1x90 0x5}
      - {series: 'stream_cp_finding{job="uninformative", code="uninformative", partition="0"}', values: 1x90 0x5}
      - {series: 'stream_cp_finding{job="unknown_labels", code="unknown_labels", partition="0"}', values: 1x90 0x5}
      - {series: 'stream_cp_finding{job="out_of_order", code="out_of_order", partition="0"}', values: 1x90 0x5}
      - {series: 'stream_cp_finding{job="lost_records", code="lost_records", partition="0"}', values: 1x90 0x5}
      - {series: 'stream_cp_finding{job="idle", code="idle", partition="0"}', values: 1x90 0x5}
      - {series: 'stream_cp_finding{job="group_limit", code="group_limit", partition="0"}', values: 1x90 0x5}
      - {series: 'stream_cp_finding{job="left_out", code="left_out", partition="0"}', values: 1x90 0x5}
      - {series: 'stream_cp_finding{job="uneven", code="uneven", partition="0"}', values: 1x90 0x5}
      - {series: 'stream_cp_finding{job="unlabelled", code="unlabelled", partition="1"}', values: 0x95}
      - {series: 'stream_cp_finding{job="hiccup", code="unlabelled", partition="0"}', values: 0 1 0x93}
      - {series: 'stream_cp_finding{job="burst", code="prediction_shift", partition="0"}', values: 0 1 0x93}
      - {series: 'stream_cp_finding{job="calm", code="misses", partition="0"}', values: 0x95}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: &findings
          - {labels: '{alertname="StreamCpGuaranteeBroken", job="misses"}', value: 1}
          - {labels: '{alertname="StreamCpGuaranteeBroken", job="recent_misses"}', value: 1}
          - {labels: '{alertname="StreamCpErrorRateHigh", job="recent_misses"}', value: 1}
          - {labels: '{alertname="StreamCpGuaranteeBroken", job="group_misses"}', value: 1}
          - {labels: '{alertname="StreamCpLabelsOverdue", job="unlabelled"}', value: 1}
          - {labels: '{alertname="StreamCpLateMisses", job="late_misses"}', value: 1}
          - {labels: '{alertname="StreamCpPredictionShift", job="prediction_shift"}', value: 1}
          - {labels: '{alertname="StreamCpDrift", job="drift"}', value: 1}
          - {labels: '{alertname="StreamCpUninformative", job="uninformative"}', value: 1}
          - {labels: '{alertname="StreamCpUnknownLabels", job="unknown_labels"}', value: 1}
          - {labels: '{alertname="StreamCpLostRecords", job="lost_records"}', value: 1}
          - {labels: '{alertname="StreamCpGroupLimit", job="group_limit"}', value: 1}
      - {expr: *firing, eval_time: 90m, exp_samples: *findings}
      - expr: *firing
        eval_time: 91m
        exp_samples: []

  - name: lost records alert until an hour after their cure, though the finding stands
    interval: 1m
    input_series:
      - *serving
      - {series: 'stream_cp_finding{job="cured", code="lost_records", partition="0"}', values: 1x130}
      - {series: 'stream_cp_labels_total{job="cured", result="joined"}', values: 0+100x130}
      - {series: 'stream_cp_labels_total{job="cured", result="orphaned"}', values: 0+20x50 1000x80}
      - {series: 'stream_cp_duplicate_events_total{job="cured"}', values: 0x130}
      - {series: 'stream_cp_rejected_total{job="cured"}', values: 0x130}
      - {series: 'stream_cp_finding{job="uncured", code="lost_records", partition="0"}', values: 1x130}
      - {series: 'stream_cp_labels_total{job="uncured", result="joined"}', values: 0+100x130}
      - {series: 'stream_cp_labels_total{job="uncured", result="orphaned"}', values: 0+20x130}
      - {series: 'stream_cp_duplicate_events_total{job="uncured"}', values: 0x130}
      - {series: 'stream_cp_rejected_total{job="uncured"}', values: 0x130}
    promql_expr_test:
      - expr: sum by (job) (ALERTS{alertname="StreamCpLostRecords"})
        eval_time: 60m
        exp_samples:
          - {labels: '{job="cured"}', value: 1}
          - {labels: '{job="uncured"}', value: 1}
      - expr: sum by (job) (ALERTS{alertname="StreamCpLostRecords"})
        eval_time: 115m
        exp_samples:
          - {labels: '{job="uncured"}', value: 1}

  - name: labels that stop, expire or never warm a pool
    interval: 1m
    input_series:
      - *serving
      - {series: 'stream_cp_predictions_total{job="stopped"}', values: 0+10x130}
      - {series: 'stream_cp_labels_total{job="stopped", result="joined"}', values: 0+10x50 500x80}
      - {series: 'stream_cp_predictions_total{job="trickle"}', values: 0+1000x130}
      - {series: 'stream_cp_labels_total{job="trickle", result="joined"}', values: 0+1000x50 50010+10x80}
      - {series: 'stream_cp_predictions_total{job="halved"}', values: 0+1000x130}
      - {series: 'stream_cp_labels_total{job="halved", result="joined"}', values: 0+1000x50 50500+500x80}
      - {series: 'stream_cp_predictions_total{job="quiet"}', values: 0+1000x50 50010+10x80}
      - {series: 'stream_cp_labels_total{job="quiet", result="joined"}', values: 0+1000x50 50010+10x80}
      - {series: 'stream_cp_predictions_total{job="night"}', values: 0+10x50 500x80}
      - {series: 'stream_cp_labels_total{job="night", result="joined"}', values: 0+10x50 500x80}
      - {series: 'stream_cp_predictions_total{job="sparse"}', values: 0+10x130}
      - {series: 'stream_cp_labels_total{job="sparse", result="joined"}', values: 0x20 3x110}
      - {series: 'stream_cp_expired_total{job="expiring"}', values: 0+10x130}
      - {series: 'stream_cp_labels_total{job="expiring", result="joined"}', values: 0+90x130}
      - {series: 'stream_cp_expired_total{job="small-share"}', values: 0+1x130}
      - {series: 'stream_cp_labels_total{job="small-share", result="joined"}', values: 0+99x130}
      - {series: 'stream_cp_expired_total{job="sparse"}', values: 0x90 3x40}
      - {series: 'stream_cp_predictions_total{job="cold", status="warming_up"}', values: 0+10x130}
      - {series: 'stream_cp_predictions_total{job="warmed", status="warming_up"}', values: 0+10x20 200x110}
      - {series: 'stream_cp_predictions_total{job="warmed", status="calibrated"}', values: 0x20 0+10x110}
    promql_expr_test:
      - expr: *firing
        eval_time: 130m
        exp_samples:
          - {labels: '{alertname="StreamCpLabelsStopped", job="stopped"}', value: 1}
          - {labels: '{alertname="StreamCpLabelsStopped", job="trickle"}', value: 1}
          - {labels: '{alertname="StreamCpPredictionsExpiring", job="expiring"}', value: 1}
          - {labels: '{alertname="StreamCpStuckWarmingUp", job="cold"}', value: 1}

  - name: labels that stay stopped for longer than anyone remembers them
    interval: 5m
    input_series:
      - *serving
      - {series: 'stream_cp_predictions_total{job="stopped"}', values: 0+50x360}
      - {series: 'stream_cp_labels_total{job="stopped", result="joined"}', values: 0+50x24 1200x336}
    promql_expr_test:
      - expr: *firing
        eval_time: 30h
        exp_samples:
          - {labels: '{alertname="StreamCpLabelsStopped", job="stopped"}', value: 1}

  - name: dead letters and lag are measured against the traffic
    interval: 1m
    input_series:
      - *serving
      - {series: 'stream_cp_predictions_total{job="slow"}', values: 0+100x70}
      - {series: 'stream_cp_labels_total{job="slow"}', values: 0+100x70}
      - {series: 'stream_cp_duplicate_events_total{job="slow"}', values: 0x70}
      - {series: 'stream_cp_rejected_total{job="slow", reason="bad_json"}', values: 0+1x70}
      - {series: 'stream_cp_lag{job="slow"}', values: 5000x70}
      - {series: 'stream_cp_predictions_total{job="fast"}', values: 0+10000x70}
      - {series: 'stream_cp_labels_total{job="fast"}', values: 0+10000x70}
      - {series: 'stream_cp_duplicate_events_total{job="fast"}', values: 0x70}
      - {series: 'stream_cp_rejected_total{job="fast", reason="bad_json"}', values: 0+1x70}
      - {series: 'stream_cp_lag{job="fast"}', values: 5000x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="StreamCpDeadLetters", job="slow"}', value: 1}
          - {labels: '{alertname="StreamCpLagging", job="slow"}', value: 1}

  - name: no progress alerts through restarts, until ten minutes after its cure, but a short stall does not
    interval: 1m
    input_series:
      - *serving
      # A hung worker is restarted twice at once, and then after a back-off. Its partition then hangs another.
      - series: 'stream_cp_stalled_seconds{job="hung", instance="a", topic="events", partition="0"}'
        values: 0 55 115 0 55 115 0 55 115 stale _x6 0 55 115 stale
      - series: 'stream_cp_stalled_seconds{job="hung", instance="b", topic="events", partition="0"}'
        values: _x20 0 55 115 0x20
      - {series: 'stream_cp_stalled_seconds{job="open", topic="labels", partition="0"}', values: 0+60x22 0x20}
      - {series: 'stream_cp_stalled_seconds{job="open", topic="labels", partition="1"}', values: 0x43}
      - {series: 'stream_cp_stalled_seconds{job="aborted", topic="events", partition="0"}', values: 0 10 70 0x40}
    promql_expr_test:
      # From 2m to 31m, with no gap.
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h] offset 9m)
        eval_time: 40m
        exp_samples:
          - labels: '{alertname="StreamCpNoProgress", alertstate="firing", severity="critical", job="hung", topic="events", partition="0"}'
            value: 30
          - labels: '{alertname="StreamCpNoProgress", alertstate="firing", severity="critical", job="open", topic="labels", partition="0"}'
            value: 30
      - {expr: *firing, eval_time: 33m, exp_samples: []}

  - name: a stream that goes idle, with predictions waiting, fires nothing
    interval: 1m
    input_series:
      - {series: 'up{job="stream-cp"}', values: 1x300}
      - {series: 'stream_cp_ready{job="stream-cp"}', values: 1x300}
      - {series: 'stream_cp_predictions_total{job="stream-cp", status="calibrated"}', values: 0+100x90 9000x210}
      - {series: 'stream_cp_labels_total{job="stream-cp", result="joined"}', values: 0+98x90 8820x210}
      - {series: 'stream_cp_expired_total{job="stream-cp"}', values: 0x300}
      - {series: 'stream_cp_duplicate_events_total{job="stream-cp"}', values: 0x300}
      - {series: 'stream_cp_rejected_total{job="stream-cp"}', values: 0x300}
      - {series: 'stream_cp_lag{job="stream-cp"}', values: 20x90 0x210}
      - {series: 'stream_cp_stalled_seconds{job="stream-cp"}', values: 0x300}
      - {series: 'stream_cp_finding{job="stream-cp", code="idle"}', values: 0x120 1x180}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[5h])', eval_time: 5h, exp_samples: []}

  - name: a disk with less room than half of the state, but not for a moment
    interval: 1m
    input_series:
      - *serving
      - {series: 'stream_cp_disk_bytes{job="tight"}', values: 100x20}
      - {series: 'stream_cp_disk_free_bytes{job="tight"}', values: 45x20}
      - {series: 'stream_cp_disk_bytes{job="roomy"}', values: 100x20}
      - {series: 'stream_cp_disk_free_bytes{job="roomy"}', values: 55x20}
      - {series: 'stream_cp_disk_bytes{job="compacting"}', values: 100x20}
      - {series: 'stream_cp_disk_free_bytes{job="compacting"}', values: 100x15 10x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="StreamCpDiskFilling", job="tight"}', value: 1}

  - name: workers that are down, not ready or gone, but not one that restarts
    interval: 1m
    input_series:
      - {series: 'up{job="stream-cp", instance="a"}', values: 1x5 0x15}
      - {series: 'stream_cp_ready{job="stream-cp", instance="b"}', values: 1x20}
      - {series: 'up{job="someone-else"}', values: 0x20}
      - {series: 'stream_cp_ready{job="outage"}', values: 1x5 0x15}
      - {series: 'stream_cp_ready{job="gone"}', values: 1x5 stale}
      - {series: 'stream_cp_ready{job="restart"}', values: 1x17 0x3}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="StreamCpWorkerDown", job="stream-cp"}', value: 1}
          - {labels: '{alertname="StreamCpWorkerDown", job="outage"}', value: 1}
          - {labels: '{alertname="StreamCpNotServing", job="outage"}', value: 1}
          - {labels: '{alertname="StreamCpNotServing", job="gone"}', value: 1}

  - name: a job that is gone, or whose targets never answered, alerts for days, until it serves
    interval: 5m
    input_series:
      - {series: 'stream_cp_ready{job="gone"}', values: 1 stale}
      - {series: 'up{job="a/stream-cp"}', values: 0 0 stale}
      - {series: 'stream_cp_ready{job="back"}', values: 1 stale _x310 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 25h
        exp_samples:
          - {labels: '{alertname="StreamCpNotServing", job="gone"}', value: 1}
          - {labels: '{alertname="StreamCpNotServing", job="a/stream-cp"}', value: 1}
          - {labels: '{alertname="StreamCpNotServing", job="back"}', value: 1}
      - expr: *firing
        eval_time: 27h
        exp_samples:
          - {labels: '{alertname="StreamCpNotServing", job="gone"}', value: 1}
          - {labels: '{alertname="StreamCpNotServing", job="a/stream-cp"}', value: 1}

  - name: rules that have never seen a job alert until one comes up
    interval: 1m
    input_series:
      - {series: 'up{job="someone-else"}', values: 1x20}
      - {series: 'stream_cp_ready{job="late"}', values: _x10 1x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: [{labels: '{alertname="StreamCpNotServing"}', value: 1}]}
      - {expr: *firing, eval_time: 10m, exp_samples: []}

  - name: a job that is wanted alerts with no target, and one that was retired for a day never does again
    interval: 5m
    input_series:
      - *serving
      - {series: 'job:stream_cp_wanted{job="unborn"}', values: 1x320}
      - {series: 'stream_cp_ready{job="retired"}', values: 1 stale}
      - {series: 'job:stream_cp_wanted{job="retired"}', values: _x6 0x290 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="StreamCpNotServing", job="unborn"}', value: 1}
          - {labels: '{alertname="StreamCpNotServing", job="retired"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples: &unborn [{labels: '{alertname="StreamCpNotServing", job="unborn"}', value: 1}]
      - {expr: *firing, eval_time: 26h, exp_samples: *unborn}

  - name: corrections are netted off
    interval: 1m
    input_series:
      - *serving
      # Half of the labels were wrong, and are corrected at once.
      - {series: 'stream_cp_target_error_rate{job="corrected"}', values: 0.1x70}
      - {series: 'stream_cp_outcomes_total{job="corrected", status="calibrated", outcome="covered"}', values: 0+40x70}
      - {series: 'stream_cp_outcomes_total{job="corrected", status="calibrated", outcome="missed"}', values: 0+60x70}
      - {series: 'stream_cp_revised_outcomes_total{job="corrected", status="calibrated", outcome="covered", change="added"}', values: 0+50x70}
      - {series: 'stream_cp_revised_outcomes_total{job="corrected", status="calibrated", outcome="covered", change="removed"}', values: 0x70}
      - {series: 'stream_cp_revised_outcomes_total{job="corrected", status="calibrated", outcome="missed", change="added"}', values: 0x70}
      - {series: 'stream_cp_revised_outcomes_total{job="corrected", status="calibrated", outcome="missed", change="removed"}', values: 0+50x70}
      - {series: 'stream_cp_finding{job="chargebacks", code="one_class", partition="0"}', values: 1x70}
    promql_expr_test:
      - expr: round(100 * scope:stream_cp_error_rate:ratio1h{job="corrected"})
        eval_time: 65m
        exp_samples:
          - {labels: '{job="corrected", scope="all"}', value: 10}
      - expr: sum by (alertname, job, variant) (ALERTS)
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="StreamCpLabelsOfOneClass", job="chargebacks"}', value: 1}
