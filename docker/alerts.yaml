# Prometheus alert rules for sin-streamer's workers. List this file under `rule_files`, and scrape
# each worker's /metrics in a job called sin-streamer.
groups:
  - name: sin-streamer
    rules:
      - alert: SinWorkerDown
        expr: up{job="sin-streamer"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: SinWorkerNotReady
        expr: sin_ready == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot tag. Its /ready says why, such as a broken route."
      - alert: SinLagGrows
        expr: sum by (agent) (sin_lag) > 1000 and sum by (agent) (deriv(sin_lag[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.agent }} keeps falling behind. Add workers."
      - alert: SinRecordsSkipped
        expr: increase(sin_records_skipped_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: Retention deleted input before it was read.
      - alert: SinDeadLetters
        expr: sum by (kind) (increase(sin_dead_letters_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Some {{ $labels.kind }}s are refused. The dead letters say why."
      - alert: SinUnreadableItems
        expr: sum(rate(sin_items_unreadable_total[30m])) > 0.01 * sum(rate(sin_items_total[30m]))
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of the texts are in a script that the encoder cannot read.
      - alert: SinNoCollector
        expr: absent(sin_labels)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: No worker runs the collector, so labels do not learn.
      - alert: SinSlowLabels
        expr: histogram_quantile(0.9, sum by (le) (rate(sin_label_delay_seconds_bucket[15m]))) > 5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A change to a label takes over 5 s to take effect.
      - alert: SinSettingsDiffer
        expr: sin_settings_differ == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The workers have different SIN_SHOTS.
      - alert: SinDrift
        expr: sin_drift_alerts > 0
        for: 30m
        labels: { severity: info }
        annotations:
          summary: The stream has changed. The command `drift` shows how.
      - alert: SinLowPrecision
        expr: sin_label_accuracy{figure="high"} < 0.8
        labels: { severity: warning }
        annotations:
          summary: "The audits put the precision of {{ $labels.label }} below 80%."
