groups:
  - name: monitors
    rules:
      # The peak catches a violation that began and ended between two scrapes. The counter catches an older one,
      # which the server finds after a restart or among late events.
      - alert: MonitorViolated
        expr: retroscope_monitor_violated_peak == 1 or increase(retroscope_monitor_episodes_total[1m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.monitor }} is violated, or was in the last minute"
          # The console finds the episode, and so its key, from the monitor's name and the start in milliseconds.
          console: >-
            http://localhost:8470/?monitor={{ $labels.monitor }}
            {{- with printf "retroscope_monitor_latest_start_seconds{monitor=%q,instance=%q} * 1000" $labels.monitor $labels.instance | query -}}
            &at={{ . | first | value | printf "%.0f" }}
            {{- end }}

      - alert: MonitorIncomplete
        expr: retroscope_monitor_complete == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }} lacks data, so it may miss a violation"
          console: http://localhost:8470/?monitor={{ $labels.monitor }}

      - alert: MonitorsNotReloaded
        expr: retroscope_monitors_reload_refused == 1
        labels: {severity: warning}
        annotations:
          summary: A monitors file was refused, so the old monitors still run; the server's log says why

  - name: pipeline
    rules:
      # Without the server no other alert on a monitor can fire.
      - alert: ServerDown
        expr: absent(up{job="retroscope-server"} == 1)
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: The server does not answer, so no monitor is checked

      - alert: IngestDown
        expr: absent(up{job="retroscope-ingest"} == 1)
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: No ingest answers, so nothing new is stored

      - alert: IngestBehind
        expr: retroscope_unread_seconds > 30
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A partition is stored only up to {{ $value | humanizeDuration }} ago

      - alert: WatermarkStalled
        expr: retroscope_watermark_age_seconds > 30
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Monitors run {{ $value | humanizeDuration }} behind the present

      - alert: StoreUnreadable
        expr: retroscope_store_readable == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: The server cannot read the store

      - alert: StoreWritesFailing
        expr: increase(retroscope_ingest_store_failures_total[1m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Ingest cannot write to the store

      - alert: RecordsSetAside
        expr: increase(retroscope_ingest_poison_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The topic has records that are not frames

      - alert: NodeSilent
        expr: retroscope_nodes{state="silent"} > 0
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "Nodes that went silent without closing their logs: {{ $value }}"

      # These two are gauges, which retention lowers. A rise is measured from the lowest point.
      - alert: EventsDropped
        expr: retroscope_gaps{cause="overflow"} > min_over_time(retroscope_gaps{cause="overflow"}[10m])
        labels: {severity: warning}
        annotations:
          summary: A client's buffer overflowed, and events were dropped

      - alert: EventsLate
        expr: retroscope_late_events > min_over_time(retroscope_late_events[10m])
        labels: {severity: info}
        annotations:
          summary: Events came after the watermark had passed them, so earlier answers may have changed

      - alert: ClocksApart
        expr: retroscope_clock_skew_seconds > 5
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The nodes' clocks are {{ $value | humanizeDuration }} apart
