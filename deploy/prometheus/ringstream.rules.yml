groups:
  - name: ringstream
    rules:
      - alert: RingstreamSourceShared
        expr: max_over_time(ringstream_source_shared[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Another consumer shares the source, so each gets only part of the frames

      - alert: RingstreamLosingFrames
        expr: >-
          sum without (reason) (increase(ringstream_frames_dropped_total[5m]))
          + sum without (reason) (increase(ringstream_frames_rejected_total[5m]))
          + increase(ringstream_frames_missing_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Frames were dropped, rejected or missing in the last 5 minutes

      - alert: RingstreamDetectorDropping
        expr: increase(ringstream_detector_frames_dropped_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The detector has dropped frames that nobody fetched in time

      - alert: RingstreamFallingBehind
        expr: >-
          ringstream_buffer_used_bytes / ringstream_buffer_capacity_bytes > 0.5
          or rate(ringstream_frame_latency_seconds_sum[1m]) / rate(ringstream_frame_latency_seconds_count[1m]) > 2
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: The buffer is over half full, or frames take over 2 s

      - alert: RingstreamSourceDown
        expr: ringstream_source_links_connected < ringstream_source_links
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A link to the detector's stream is down

      - alert: RingstreamStreamOff
        expr: ringstream_detector_stream_enabled < ringstream_detector_configured
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The detector's stream is switched off, or its API does not answer

      - alert: RingstreamDiskFailing
        expr: >-
          ringstream_save_failing > 0
          or sum without (reason) (increase(ringstream_save_errors_total[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Results cannot be saved; the disk is full, slow or gone

      - alert: RingstreamEngineFailed
        expr: ringstream_engine_degraded > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: The GPU has failed, and the CPU stands in

      - alert: RingstreamReloadRefused
        expr: ringstream_config_reload_failed > 0
        labels: {severity: warning}
        annotations:
          summary: The settings file was refused, so the settings in force differ from it

      - alert: RingstreamDown
        expr: up{job="ringstream"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The service does not answer
