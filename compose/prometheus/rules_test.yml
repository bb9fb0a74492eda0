# promtool test rules rules_test.yml
rule_files: [rules.yml]
evaluation_interval: 10s

tests:
  - name: a healthy stack is quiet, though it has had trouble and retention has lowered its counts
    interval: 10s
    input_series:
      - {series: 'up{job="retroscope-server"}', values: 1x30}
      - {series: 'up{job="retroscope-ingest", instance="a"}', values: 1x30}
      - {series: 'up{job="retroscope-ingest", instance="b"}', values: 0x30}
      - {series: 'retroscope_monitor_violated_peak{monitor="m"}', values: 0x30}
      - {series: 'retroscope_monitor_episodes_total{monitor="m"}', values: 7x30}
      - {series: 'retroscope_monitor_complete{monitor="m"}', values: 1x30}
      - {series: retroscope_monitors_reload_refused, values: 0x30}
      - {series: 'retroscope_gaps{cause="edges"}', values: 0+1x30}
      - {series: retroscope_store_readable, values: 1x30}
      - {series: retroscope_unread_seconds, values: 30x30}
      - {series: retroscope_watermark_age_seconds, values: 30x30}
      - {series: retroscope_ingest_store_failures_total, values: 2x30}
      - {series: retroscope_ingest_poison_total, values: 2x30}
      - {series: 'retroscope_nodes{state="live"}', values: 3x30}
      - {series: 'retroscope_nodes{state="silent"}', values: 0x30}
      - {series: 'retroscope_gaps{cause="overflow"}', values: 4x10 1x19}
      - {series: retroscope_late_events, values: 9x10 3x19}
      - {series: retroscope_clock_skew_seconds, values: 5x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 5m, exp_samples: []}

  - name: a violation between two scrapes fires at once, and for about a minute
    interval: 10s
    input_series:
      - {series: 'retroscope_monitor_violated_peak{monitor="m"}', values: 0 0 0 1 0x20}
      - {series: 'retroscope_monitor_episodes_total{monitor="m"}', values: 0 0 0 1x20}
      - {series: 'retroscope_monitor_latest_start_seconds{monitor="m"}', values: _ _ _ 1767225625.1234x20}
      - {series: 'retroscope_monitor_latest_start_seconds{monitor="other"}', values: 5x23}
    alert_rule_test:
      - {alertname: MonitorViolated, eval_time: 20s, exp_alerts: []}
      - alertname: MonitorViolated
        eval_time: 30s
        exp_alerts: &violated
          - exp_labels: {monitor: m, severity: critical}
            exp_annotations:
              summary: m is violated, or was in the last minute
              console: http://localhost:8470/?monitor=m&at=1767225625123
      - {alertname: MonitorViolated, eval_time: 70s, exp_alerts: *violated}
      - {alertname: MonitorViolated, eval_time: 100s, exp_alerts: []}

  - name: one long episode keeps firing, and links to the live view if its start is not known
    interval: 10s
    input_series:
      - {series: 'retroscope_monitor_violated_peak{monitor="m"}', values: 1x30}
      - {series: 'retroscope_monitor_episodes_total{monitor="m"}', values: 1x30}
    alert_rule_test:
      - alertname: MonitorViolated
        eval_time: 5m
        exp_alerts:
          - exp_labels: {monitor: m, severity: critical}
            exp_annotations:
              summary: m is violated, or was in the last minute
              console: http://localhost:8470/?monitor=m

  - name: a refused reload shows until one succeeds
    interval: 10s
    input_series:
      - {series: retroscope_monitors_reload_refused, values: 0 1 1 0}
    alert_rule_test:
      - alertname: MonitorsNotReloaded
        eval_time: 20s
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A monitors file was refused, so the old monitors still run; the server's log says why
      - {alertname: MonitorsNotReloaded, eval_time: 30s, exp_alerts: []}

  - name: missing data is not taken for health
    interval: 10s
    input_series:
      - {series: 'up{job="retroscope-server"}', values: 1 0x20}
      - {series: 'retroscope_monitor_complete{monitor="m"}', values: 1 0x20}
      - {series: 'retroscope_nodes{state="silent"}', values: 0 2x20}
    alert_rule_test:
      - {alertname: MonitorIncomplete, eval_time: 60s, exp_alerts: []}
      - alertname: MonitorIncomplete
        eval_time: 70s
        exp_alerts:
          - exp_labels: {monitor: m, severity: warning}
            exp_annotations:
              summary: m lacks data, so it may miss a violation
              console: http://localhost:8470/?monitor=m
      - {alertname: ServerDown, eval_time: 30s, exp_alerts: []}
      - alertname: ServerDown
        eval_time: 40s
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The server does not answer, so no monitor is checked"}
      - alertname: IngestDown  # it was never scraped at all
        eval_time: 40s
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No ingest answers, so nothing new is stored"}
      - alertname: NodeSilent
        eval_time: 40s
        exp_alerts:
          - exp_labels: {state: silent, severity: warning}
            exp_annotations: {summary: "Nodes that went silent without closing their logs: 2"}

  - name: a pipeline in trouble
    interval: 10s
    input_series:
      - {series: retroscope_unread_seconds, values: 0+10x20}
      - {series: retroscope_watermark_age_seconds, values: 0+10x20}
      - {series: retroscope_clock_skew_seconds, values: 6x20}
      - {series: retroscope_store_readable, values: 1 0x20}
      - {series: retroscope_ingest_store_failures_total, values: 0+10x20}
      - {series: retroscope_ingest_poison_total, values: 0 1x20}
      - {series: 'retroscope_gaps{cause="overflow"}', values: 4 1 2x20}
      - {series: retroscope_late_events, values: 0 5x20}
    alert_rule_test:
      - {alertname: IngestBehind, eval_time: 90s, exp_alerts: []}
      - alertname: IngestBehind
        eval_time: 100s
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A partition is stored only up to 1m 40s ago}
      - alertname: WatermarkStalled
        eval_time: 100s
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Monitors run 1m 40s behind the present}
      - alertname: ClocksApart
        eval_time: 100s
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The nodes' clocks are 6s apart}
      - alertname: StoreUnreadable
        eval_time: 100s
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: The server cannot read the store}
      - alertname: StoreWritesFailing
        eval_time: 100s
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Ingest cannot write to the store}
      - alertname: RecordsSetAside
        eval_time: 100s
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The topic has records that are not frames}
      - alertname: EventsDropped
        eval_time: 100s
        exp_alerts:
          - exp_labels: {cause: overflow, severity: warning}
            exp_annotations: {summary: "A client's buffer overflowed, and events were dropped"}
      - alertname: EventsLate
        eval_time: 100s
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: Events came after the watermark had passed them, so earlier answers may have changed
