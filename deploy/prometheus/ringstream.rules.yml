groups:
  - name: ringstream
    rules:
      - alert: RingstreamSourceShared
        expr: >-
          max_over_time(ringstream_source_shared[5m]) > 0
          unless ringstream_source_share_allowed > 0 unless ringstream_source_left > 0
        labels: {severity: critical}
        annotations:
          summary: Another consumer shares the source, so each gets only part of the frames

      - alert: RingstreamSourceLeft
        expr: ringstream_source_left > 0
        labels: {severity: critical}
        annotations:
          summary: The service has left a source that another consumer reads, and holds some of its raw messages

      - alert: RingstreamLosingFrames
        expr: >-
          sum without (reason) (increase(ringstream_frames_dropped_total[5m]))
          + sum without (reason) (increase(ringstream_frames_rejected_total[5m]))
          + increase(ringstream_frames_missing_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Frames were dropped, rejected or missing in the last 5 minutes

      - alert: RingstreamSeriesIncomplete
        expr: >-
          increase(ringstream_series_incomplete_total[5m]) > 0
          or increase(ringstream_series_joined_late_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A series lacked its start or some of its announced frames

      - alert: RingstreamResultsInDoubt
        expr: increase(ringstream_series_doubted_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A series was reduced with a {{ $labels.kind }} that is in doubt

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
        expr: ringstream_source_links_connected < ringstream_source_links unless ringstream_source_left > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A link to the detector's stream is down

      - alert: RingstreamStreamOff
        expr: ringstream_detector_stream_enabled < ringstream_detector_configured
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The detector's stream is off or on its other port, or its API does not answer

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

      # A new pod has another address, so its start is compared with those of its whole job.
      - alert: RingstreamRestarted
        expr: >-
          changes(ringstream_start_time_seconds[5m]) > 0
          or ringstream_start_time_seconds > on (job, namespace) group_left
          max by (job, namespace) (max_over_time(ringstream_start_time_seconds[1d] offset 5m))
        labels: {severity: warning}
        annotations:
          summary: The service has restarted

      # A target that is no longer listed has no `up`, and one that is another program has 1.
      - alert: RingstreamMetricsMissing
        expr: >-
          (absent(ringstream_start_time_seconds{job="ringstream"}) unless on (job) up == 0)
          or (group by (job, namespace) (last_over_time(ringstream_start_time_seconds[1d]))
          unless group by (job, namespace) (ringstream_start_time_seconds)
          unless on (job, namespace) up == 0)
          or (up{job="ringstream"} == 1 unless ringstream_start_time_seconds)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The service's metrics are gone, so none of its other alerts can fire

  - name: ringstream-operators
    rules:
      - alert: RingstreamOperatorFailing
        expr: increase(ringstream_operator_uncorrected_frames_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Results are NaN because a correction in Python failed or was late

  - name: ringstream-detectors
    rules:
      - alert: RingstreamMergeIncomplete
        expr: >-
          increase(ringstream_frames_unmerged_total[5m]) > 0
          or increase(ringstream_series_without_detector_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Detector {{ $labels.detector }} was late or absent, so merged results lack it

  - name: ringstream-relay
    rules:
      - alert: RingstreamRelayPushingBack
        expr: increase(ringstream_relay_pushed_back_seconds_total[2m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The relay holds back the detector, which may drop raw frames

      - alert: RingstreamRelayBufferFilling
        expr: ringstream_relay_buffer_used_bytes / ringstream_relay_buffer_capacity_bytes > 0.25
        labels: {severity: warning}
        annotations:
          summary: The file writer is behind, and the relay's buffer is over a quarter full

      - alert: RingstreamRelayWriterAway
        expr: ringstream_relay_writer_connections == 0 and ringstream_relay_buffer_messages > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: Raw data waits in the relay, and no file writer is connected

      - alert: RingstreamRelayRescued
        expr: increase(ringstream_relay_rescue_files_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Raw frames that the file writer did not get were saved in the relay's rescue folder

      - alert: RingstreamRelayRescueStuck
        expr: ringstream_relay_rescue_waiting_bytes > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Raw frames wait in the relay's memory for a disk that does not take them

      - alert: RingstreamRelayExtraReader
        expr: ringstream_relay_writer_connections > ringstream_relay_writer_links
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A further reader waits on the writer's port, and would succeed the writer

      - alert: RingstreamRelaySourceDown
        expr: ringstream_relay_source_connected == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The relay is not connected to the detector

      - alert: RingstreamRelaySourceError
        expr: increase(ringstream_relay_source_errors_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The relay could not take a message from the detector

      - alert: RingstreamRelayLateMessages
        expr: increase(ringstream_relay_late_messages_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A link to the detector was so late that the file writer got images outside their series

      - alert: RingstreamRelayShedding
        expr: >-
          increase(ringstream_relay_copy_shed_images_total[5m]) > 0
          or increase(ringstream_relay_copy_forgotten_series_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The service is slow or away and misses images; the writer does not

      - alert: RingstreamRelayDown
        expr: up{job="ringstream-relay"} == 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: The relay does not answer, so the file writer may get nothing

      - alert: RingstreamRelayRestarted
        expr: >-
          changes(ringstream_relay_start_time_seconds[5m]) > 0
          or ringstream_relay_start_time_seconds > on (job, namespace) group_left
          max by (job, namespace) (max_over_time(ringstream_relay_start_time_seconds[1d] offset 5m))
        labels: {severity: critical}
        annotations:
          summary: The relay has restarted, so the raw files may lack frames

      # Not every site has a relay, so only one that was there can be missed.
      - alert: RingstreamRelayMetricsMissing
        expr: >-
          (group by (job, namespace) (last_over_time(ringstream_relay_start_time_seconds[1d]))
          unless group by (job, namespace) (ringstream_relay_start_time_seconds)
          unless on (job, namespace) up == 0)
          or (up{job="ringstream-relay"} == 1 unless ringstream_relay_start_time_seconds)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The relay's metrics are gone, so none of its other alerts can fire
