# promtool test rules ringstream.rules.test.yml
# A sample is 15 s, so the 41st comes just after 10 minutes.
rule_files: [ringstream.rules.yml]
evaluation_interval: 15s

tests:
  - name: frames are shed once
    interval: 15s
    input_series:
      - {series: 'ringstream_frames_dropped_total{job="ringstream", reason="overload"}', values: 0x40 5x80}
      - {series: 'ringstream_frames_rejected_total{job="ringstream", reason="corrupt"}', values: 0x120}
      - {series: 'ringstream_frames_missing_total{job="ringstream"}', values: 0x120}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamLosingFrames, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamLosingFrames
        exp_alerts: &LosingFrames
          - exp_labels: {job: ringstream, severity: critical}
            exp_annotations:
              summary: "Frames were dropped, rejected or missing in the last 5 minutes"
              action: >-
                Look up the counter's reason in the manual's table of lost frames.
      - {eval_time: 17m, alertname: RingstreamLosingFrames, exp_alerts: []}

  - name: frames are rejected
    interval: 15s
    input_series:
      - {series: 'ringstream_frames_dropped_total{job="ringstream", reason="overload"}', values: 0x120}
      - {series: 'ringstream_frames_rejected_total{job="ringstream", reason="corrupt"}', values: 0x40 5x80}
      - {series: 'ringstream_frames_missing_total{job="ringstream"}', values: 0x120}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamLosingFrames, exp_alerts: []}
      - {eval_time: 11m, alertname: RingstreamLosingFrames, exp_alerts: *LosingFrames}

  - name: frames are missing
    interval: 15s
    input_series:
      - {series: 'ringstream_frames_dropped_total{job="ringstream", reason="overload"}', values: 0x120}
      - {series: 'ringstream_frames_rejected_total{job="ringstream", reason="corrupt"}', values: 0x120}
      - {series: 'ringstream_frames_missing_total{job="ringstream"}', values: 0x40 5x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamLosingFrames, exp_alerts: []}
      - {eval_time: 11m, alertname: RingstreamLosingFrames, exp_alerts: *LosingFrames}

  - name: a restart clears the counters
    interval: 15s
    input_series:
      - {series: 'ringstream_frames_dropped_total{job="ringstream", reason="overload"}', values: 5x40 0x80}
      - {series: 'ringstream_frames_rejected_total{job="ringstream", reason="corrupt"}', values: 0x120}
      - {series: 'ringstream_frames_missing_total{job="ringstream"}', values: 0x120}
    alert_rule_test:
      - {eval_time: 11m, alertname: RingstreamLosingFrames, exp_alerts: []}

  - name: a series lacks its last frames
    interval: 15s
    input_series:
      - {series: 'ringstream_series_incomplete_total{job="ringstream"}', values: 0x40 1x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamSeriesIncomplete, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamSeriesIncomplete
        exp_alerts:
          - exp_labels: {job: ringstream, severity: warning}
            exp_annotations:
              summary: "A series lacked its start or some of its announced frames"
              action: >-
                This is harmless after an abort, or a start of the service during a series. Otherwise look for missing
                frames.
      - {eval_time: 17m, alertname: RingstreamSeriesIncomplete, exp_alerts: []}

  - name: a series lacks its start
    interval: 15s
    input_series:
      - {series: 'ringstream_series_joined_late_total{job="ringstream"}', values: 0x40 1x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamSeriesIncomplete, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamSeriesIncomplete
        exp_alerts:
          - exp_labels: {job: ringstream, severity: warning}
            exp_annotations:
              summary: "A series lacked its start or some of its announced frames"
              action: >-
                This is harmless after an abort, or a start of the service during a series. Otherwise look for missing
                frames.
      - {eval_time: 17m, alertname: RingstreamSeriesIncomplete, exp_alerts: []}

  - name: one of several detectors is late, and another absent
    interval: 15s
    input_series:
      - {series: 'ringstream_frames_unmerged_total{job="ringstream", detector="saxs"}', values: 0x40 5x80}
      - {series: 'ringstream_series_without_detector_total{job="ringstream", detector="waxs"}', values: 0x40 1x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamMergeIncomplete, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamMergeIncomplete
        exp_alerts:
          - exp_labels: {job: ringstream, severity: critical, detector: saxs}
            exp_annotations:
              summary: "Detector saxs was late or absent, so merged results lack it"
              action: >-
                Check that detector's source and trigger, or raise --detector-wait. Merge that series with ringstream
                reduce.
          - exp_labels: {job: ringstream, severity: critical, detector: waxs}
            exp_annotations:
              summary: "Detector waxs was late or absent, so merged results lack it"
              action: >-
                Check that detector's source and trigger, or raise --detector-wait. Merge that series with ringstream
                reduce.
      - {eval_time: 17m, alertname: RingstreamMergeIncomplete, exp_alerts: []}

  - name: the detector drops frames
    interval: 15s
    input_series:
      - {series: 'ringstream_detector_frames_dropped_total{job="ringstream"}', values: 0x40 5x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamDetectorDropping, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamDetectorDropping
        exp_alerts: &DetectorDropping
          - exp_labels: {job: ringstream, severity: critical}
            exp_annotations:
              summary: "The detector has dropped frames that nobody fetched in time"
              action: >-
                Check the network, add --links, and prefer --overload shed.

  - name: the buffer fills briefly, then for long
    interval: 15s
    input_series:
      - {series: 'ringstream_buffer_used_bytes{job="ringstream"}', values: 10x19 90 10x19 60x40}
      - {series: 'ringstream_buffer_capacity_bytes{job="ringstream"}', values: 100x120}
    alert_rule_test:
      - {eval_time: 5m, alertname: RingstreamFallingBehind, exp_alerts: []}
      - {eval_time: 5m30s, alertname: RingstreamFallingBehind, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamFallingBehind
        exp_alerts: &FallingBehind
          - exp_labels: {job: ringstream, severity: warning}
            exp_annotations:
              summary: "The buffer is over half full, or frames take over 2 s"
              action: >-
                See on the dashboard which stage is busy. For the engine, ask for fewer bins or reductions; for the
                outputs, check the disk and --values-wait.

  - name: frames take 3 s each
    interval: 15s
    input_series:
      - {series: 'ringstream_frame_latency_seconds_sum{job="ringstream"}', values: 0+1x40 340+300x40}
      - {series: 'ringstream_frame_latency_seconds_count{job="ringstream"}', values: 0+100x81}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamFallingBehind, exp_alerts: []}
      - {eval_time: 13m, alertname: RingstreamFallingBehind, exp_alerts: *FallingBehind}

  - name: one of two links goes down
    interval: 15s
    input_series:
      - {series: 'ringstream_source_links_connected{job="ringstream"}', values: 2x40 1x80}
      - {series: 'ringstream_source_links{job="ringstream"}', values: 2x120}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamSourceDown, exp_alerts: []}
      - {eval_time: 10m45s, alertname: RingstreamSourceDown, exp_alerts: []}
      - eval_time: 12m
        alertname: RingstreamSourceDown
        exp_alerts: &SourceDown
          - exp_labels: {job: ringstream, severity: critical}
            exp_annotations:
              summary: "A link to the detector's stream is down"
              action: >-
                Check the detector or relay, the network and --source. The service reconnects by itself.

  - name: the stream is switched off
    interval: 15s
    input_series:
      - {series: 'ringstream_detector_stream_enabled{job="ringstream"}', values: 1x40 0x80}
      - {series: 'ringstream_detector_configured{job="ringstream"}', values: 1x120}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamStreamOff, exp_alerts: []}
      - eval_time: 13m
        alertname: RingstreamStreamOff
        exp_alerts: &StreamOff
          - exp_labels: {job: ringstream, severity: warning}
            exp_annotations:
              summary: "The detector's stream is off or on its other port, or its API does not answer"
              action: >-
                Switch the stream on, in the format of the port in --source. If the API is silent, check the network
                and --detector.

  - name: no detector is configured
    interval: 15s
    input_series:
      - {series: 'ringstream_detector_stream_enabled{job="ringstream"}', values: 0x120}
      - {series: 'ringstream_detector_configured{job="ringstream"}', values: 0x120}
    alert_rule_test:
      - {eval_time: 13m, alertname: RingstreamStreamOff, exp_alerts: []}

  - name: saving keeps failing
    interval: 15s
    input_series:
      - {series: 'ringstream_save_failing{job="ringstream"}', values: 0x40 1x80}
      - {series: 'ringstream_save_errors_total{job="ringstream", reason="write"}', values: 0x40 5x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamDiskFailing, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamDiskFailing
        exp_alerts: &DiskFailing
          - exp_labels: {job: ringstream, severity: critical}
            exp_annotations:
              summary: "Results cannot be saved; the disk is full, slow or gone"
              action: >-
                Make room, or change the folder. Publishing goes on, and ringstream reduce makes the same results from
                the raw files.
      - {eval_time: 25m, alertname: RingstreamDiskFailing, exp_alerts: *DiskFailing}

  - name: saving fails between two scrapes
    interval: 15s
    input_series:
      - {series: 'ringstream_save_failing{job="ringstream"}', values: 0x120}
      - {series: 'ringstream_save_errors_total{job="ringstream", reason="write"}', values: 0x40 5x80}
    alert_rule_test:
      - {eval_time: 11m, alertname: RingstreamDiskFailing, exp_alerts: *DiskFailing}
      - {eval_time: 17m, alertname: RingstreamDiskFailing, exp_alerts: []}

  - name: the GPU fails
    interval: 15s
    input_series:
      - {series: 'ringstream_engine_degraded{job="ringstream"}', values: 0x40 1x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamEngineFailed, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamEngineFailed
        exp_alerts: &EngineFailed
          - exp_labels: {job: ringstream, severity: critical}
            exp_annotations:
              summary: "The GPU has failed, and the CPU stands in"
              action: >-
                Read /healthz. For lack of memory, end the card's other users. Otherwise restart between two series,
                and look for Xid in dmesg.

  - name: another consumer shares the source for a moment
    interval: 15s
    input_series:
      - {series: 'ringstream_source_shared{job="ringstream"}', values: 0x40 1 0x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamSourceShared, exp_alerts: []}
      - eval_time: 13m
        alertname: RingstreamSourceShared
        exp_alerts:
          - exp_labels: {job: ringstream, severity: critical}
            exp_annotations:
              summary: "Another consumer shares the source, so each gets only part of the frames"
              action: >-
                Point the file writer at the relay, or stop the second service on its copy.
      - {eval_time: 17m, alertname: RingstreamSourceShared, exp_alerts: []}

  - name: a reload is refused
    interval: 15s
    input_series:
      - {series: 'ringstream_config_reload_failed{job="ringstream"}', values: 0x40 1x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamReloadRefused, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamReloadRefused
        exp_alerts: &ReloadRefused
          - exp_labels: {job: ringstream, severity: warning}
            exp_annotations:
              summary: "The settings file was refused, so the settings in force differ from it"
              action: >-
                Correct the key that the log names, and reload.

  - name: the service stops
    interval: 15s
    input_series:
      - {series: 'up{job="ringstream"}', values: 1x40 0x80}
    alert_rule_test:
      - {eval_time: 10m45s, alertname: RingstreamDown, exp_alerts: []}
      - eval_time: 12m
        alertname: RingstreamDown
        exp_alerts: &Down
          - exp_labels: {job: ringstream, severity: critical}
            exp_annotations:
              summary: "The service does not answer"
              action: >-
                Read the end of the log. After exit status 2, correct the setting that it names.

  - name: RelayPushingBack fires and ends
    interval: 15s
    input_series:
      - {series: 'ringstream_relay_pushed_back_seconds_total{job="ringstream-relay"}', values: 0x40 5x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamRelayPushingBack, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamRelayPushingBack
        exp_alerts:
          - exp_labels: {job: ringstream-relay, severity: critical}
            exp_annotations:
              summary: "The relay holds back the detector, which may drop raw frames"
              action: >-
                Pause the acquisition, and mend the writer or its disk. Do not restart the relay, whose buffer holds
                the raw data.
      - {eval_time: 14m, alertname: RingstreamRelayPushingBack, exp_alerts: []}

  - name: RelayBufferFilling fires and ends
    interval: 15s
    input_series:
      - {series: 'ringstream_relay_buffer_used_bytes{job="ringstream-relay"}', values: 20x40 30x8 0x40}
      - {series: 'ringstream_relay_buffer_capacity_bytes{job="ringstream-relay"}', values: 100x120}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamRelayBufferFilling, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamRelayBufferFilling
        exp_alerts:
          - exp_labels: {job: ringstream-relay, severity: warning}
            exp_annotations:
              summary: "The file writer is behind, and the relay's buffer is over a quarter full"
              action: >-
                Check the writer's disk and network. A larger --buffer-size bridges bursts.
      - {eval_time: 14m, alertname: RingstreamRelayBufferFilling, exp_alerts: []}

  - name: RelayWriterAway fires and ends
    interval: 15s
    input_series:
      - {series: 'ringstream_relay_writer_connections{job="ringstream-relay"}', values: 0x50 1x70}
      - {series: 'ringstream_relay_buffer_messages{job="ringstream-relay"}', values: 0x40 7x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamRelayWriterAway, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamRelayWriterAway
        exp_alerts:
          - exp_labels: {job: ringstream-relay, severity: critical}
            exp_annotations:
              summary: "Raw data waits in the relay, and no file writer is connected"
              action: >-
                Start the writer, or point it at the relay.
      - {eval_time: 14m, alertname: RingstreamRelayWriterAway, exp_alerts: []}

  - name: RelayExtraReader fires and ends
    interval: 15s
    input_series:
      - {series: 'ringstream_relay_writer_connections{job="ringstream-relay"}', values: 1x40 2x10 1x70}
      - {series: 'ringstream_relay_writer_links{job="ringstream-relay"}', values: 1x120}
    alert_rule_test:
      - {eval_time: 11m, alertname: RingstreamRelayExtraReader, exp_alerts: []}
      - eval_time: 12m
        alertname: RingstreamRelayExtraReader
        exp_alerts:
          - exp_labels: {job: ringstream-relay, severity: warning}
            exp_annotations:
              summary: "A further reader waits on the writer's port, and would succeed the writer"
              action: >-
                Disconnect the address in the relay's log before the writer restarts, or raise --writer-links if it is
                the writer's.
      - {eval_time: 14m, alertname: RingstreamRelayExtraReader, exp_alerts: []}

  - name: RelaySourceDown fires and ends
    interval: 15s
    input_series:
      - {series: 'ringstream_relay_source_connected{job="ringstream-relay"}', values: 1x40 0x10 1x70}
    alert_rule_test:
      - {eval_time: 11m, alertname: RingstreamRelaySourceDown, exp_alerts: []}
      - eval_time: 12m
        alertname: RingstreamRelaySourceDown
        exp_alerts:
          - exp_labels: {job: ringstream-relay, severity: critical}
            exp_annotations:
              summary: "The relay is not connected to the detector"
              action: >-
                Check the detector, the network and the relay's --source. It reconnects by itself.
      - {eval_time: 14m, alertname: RingstreamRelaySourceDown, exp_alerts: []}

  - name: RelaySourceError fires and ends
    interval: 15s
    input_series:
      - {series: 'ringstream_relay_source_errors_total{job="ringstream-relay"}', values: 0x40 1x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamRelaySourceError, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamRelaySourceError
        exp_alerts:
          - exp_labels: {job: ringstream-relay, severity: critical}
            exp_annotations:
              summary: "The relay could not take a message from the detector"
              action: >-
                Read the cause in the log, and check the running series' raw files for missing frames.
      - {eval_time: 17m, alertname: RingstreamRelaySourceError, exp_alerts: []}

  - name: RelayLateMessages fires and ends
    interval: 15s
    input_series:
      - {series: 'ringstream_relay_late_messages_total{job="ringstream-relay"}', values: 0x40 1x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamRelayLateMessages, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamRelayLateMessages
        exp_alerts:
          - exp_labels: {job: ringstream-relay, severity: critical}
            exp_annotations:
              summary: "A link to the detector was so late that the file writer got images outside their series"
              action: >-
                Check that series' raw files. Mend the network, or raise the relay's --reorder-wait.
      - {eval_time: 17m, alertname: RingstreamRelayLateMessages, exp_alerts: []}

  - name: RelayShedding fires and ends
    interval: 15s
    input_series:
      - {series: 'ringstream_relay_copy_shed_images_total{job="ringstream-relay"}', values: 0x40 9x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamRelayShedding, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamRelayShedding
        exp_alerts:
          - exp_labels: {job: ringstream-relay, severity: warning}
            exp_annotations:
              summary: "The service is slow or away and misses images; the writer does not"
              action: >-
                The raw data is whole. See to the service, and make up the patterns with ringstream reduce.
      - {eval_time: 17m, alertname: RingstreamRelayShedding, exp_alerts: []}

  - name: RelayShedding fires for a forgotten series without images
    interval: 15s
    input_series:
      - {series: 'ringstream_relay_copy_shed_images_total{job="ringstream-relay"}', values: 0x120}
      - {series: 'ringstream_relay_copy_forgotten_series_total{job="ringstream-relay"}', values: 0x40 1x80}
    alert_rule_test:
      - eval_time: 11m
        alertname: RingstreamRelayShedding
        exp_alerts:
          - exp_labels: {job: ringstream-relay, severity: warning}
            exp_annotations:
              summary: "The service is slow or away and misses images; the writer does not"
              action: >-
                The raw data is whole. See to the service, and make up the patterns with ringstream reduce.

  - name: RelayDown fires and ends
    interval: 15s
    input_series:
      - {series: 'up{job="ringstream-relay"}', values: 1x40 0x10 1x70}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamRelayDown, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamRelayDown
        exp_alerts:
          - exp_labels: {job: ringstream-relay, severity: critical}
            exp_annotations:
              summary: "The relay does not answer, so the file writer may get nothing"
              action: >-
                Start the relay, or point the writer at the detector.
      - {eval_time: 14m, alertname: RingstreamRelayDown, exp_alerts: []}

  - name: the service leaves a shared source
    interval: 15s
    input_series:
      - {series: 'ringstream_source_left{job="ringstream"}', values: 0x40 1x80}
      - {series: 'ringstream_source_shared{job="ringstream"}', values: 0x40 1x80}
      - {series: 'ringstream_source_links_connected{job="ringstream"}', values: 1x40 0x80}
      - {series: 'ringstream_source_links{job="ringstream"}', values: 1x120}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamSourceLeft, exp_alerts: []}
      - eval_time: 29m
        alertname: RingstreamSourceLeft
        exp_alerts:
          - exp_labels: {job: ringstream, severity: critical}
            exp_annotations:
              summary: The service has left a source that another consumer reads, and holds some of its raw messages
              action: >-
                /healthz names the recording that the other consumer lacks; send it with ringstream simulate. Wire in
                the relay, and restart the service.
      - {eval_time: 13m, alertname: RingstreamSourceShared, exp_alerts: []}
      - {eval_time: 13m, alertname: RingstreamSourceDown, exp_alerts: []}

  - name: the source is shared on purpose
    interval: 15s
    input_series:
      - {series: 'ringstream_source_shared{job="ringstream"}', values: 1x120}
      - {series: 'ringstream_source_share_allowed{job="ringstream"}', values: 1x120}
    alert_rule_test:
      - {eval_time: 13m, alertname: RingstreamSourceShared, exp_alerts: []}

  - name: a series lacks its mask
    interval: 15s
    input_series:
      - {series: 'ringstream_series_doubted_total{job="ringstream", kind="mask"}', values: 0x40 1x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamResultsInDoubt, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamResultsInDoubt
        exp_alerts:
          - exp_labels: {job: ringstream, kind: mask, severity: critical}
            exp_annotations:
              summary: A series was reduced with a mask that is in doubt
              action: >-
                Settle the doubt that the log names, and make up that series with ringstream reduce.

  - name: one fit loses its peak, one often fails, and a new one fails in its only series
    interval: 15s
    input_series:
      - {series: 'ringstream_answers_total{job="ringstream", reduction="lost"}', values: 0+10x120}
      - {series: 'ringstream_answers_failed_total{job="ringstream", reduction="lost"}', values: 0x60 10+10x59}
      - {series: 'ringstream_answers_total{job="ringstream", reduction="weak"}', values: 0+10x120}
      - {series: 'ringstream_answers_failed_total{job="ringstream", reduction="weak"}', values: 0+4x120}
      - {series: 'ringstream_answers_total{job="ringstream", reduction="new"}', values: _x32 50x88}
      - {series: 'ringstream_answers_failed_total{job="ringstream", reduction="new"}', values: _x32 50x88}
    alert_rule_test:
      - {eval_time: 7m, alertname: RingstreamFitsFailing, exp_alerts: []}
      - eval_time: 9m
        alertname: RingstreamFitsFailing
        exp_alerts:
          - exp_labels: {job: ringstream, reduction: new, severity: warning}
            exp_annotations:
              summary: Most of the fits, strains, lattices or radii of new failed in the last 5 minutes
              action: >-
                This is harmless without beam or sample. Otherwise look up the result's failure, and move its range or
                correct its model.
      - {eval_time: 16m, alertname: RingstreamFitsFailing, exp_alerts: []}
      - eval_time: 19m
        alertname: RingstreamFitsFailing
        exp_alerts:
          - exp_labels: {job: ringstream, reduction: lost, severity: warning}
            exp_annotations:
              summary: Most of the fits, strains, lattices or radii of lost failed in the last 5 minutes
              action: >-
                This is harmless without beam or sample. Otherwise look up the result's failure, and move its range or
                correct its model.

  - name: a correction fails
    interval: 15s
    input_series:
      - {series: 'ringstream_operator_uncorrected_frames_total{job="ringstream"}', values: 0x40 8x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamOperatorFailing, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamOperatorFailing
        exp_alerts:
          - exp_labels: {job: ringstream, severity: critical}
            exp_annotations:
              summary: Results are NaN because a correction in Python failed or was late
              action: >-
                Mend the operator, or raise its timeout.

  - name: the PandABox goes away, frames lack its values, and an export is given up
    interval: 15s
    input_series:
      - {series: 'ringstream_values_absent_total{job="ringstream"}', values: 0x40 8x80}
      - {series: 'ringstream_export_unfinished_total{job="ringstream"}', values: 0x40 1x80}
      - {series: 'ringstream_panda_connected{job="ringstream"}', values: 1x38 0x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamValuesAbsent, exp_alerts: []}
      - eval_time: 12m
        alertname: RingstreamValuesAbsent
        exp_alerts:
          - exp_labels: {job: ringstream, severity: warning}
            exp_annotations:
              summary: Frames went without a beamline value, so what is divided by it or mapped over it lacks them
              action: >-
                Check the sender of the value that the log names. If it is only slow, raise --values-wait.
      - {eval_time: 9m, alertname: RingstreamExportUnfinished, exp_alerts: []}
      - eval_time: 12m
        alertname: RingstreamExportUnfinished
        exp_alerts:
          - exp_labels: {job: ringstream, severity: warning}
            exp_annotations:
              summary: A saved file was not exported whole
              action: >-
                Make room, or export only a sum with --export-reduction. Make up the text with ringstream export.
      - {eval_time: 9m, alertname: RingstreamPandaDown, exp_alerts: []}
      - eval_time: 12m
        alertname: RingstreamPandaDown
        exp_alerts:
          - exp_labels: {job: ringstream, severity: critical}
            exp_annotations:
              summary: The PandABox cannot be read, so frames get none of its values
              action: >-
                Check the box, the network and --values-source. The service reconnects by itself.

  - name: the service restarts between two scrapes
    interval: 15s
    input_series:
      - {series: 'ringstream_start_time_seconds{job="ringstream"}', values: 1x40 600x80}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamRestarted, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamRestarted
        exp_alerts:
          - exp_labels: {job: ringstream, severity: warning}
            exp_annotations:
              summary: The service has restarted
              action: >-
                Unless you did it, read the log from before the restart. A running series was joined late.
      - {eval_time: 17m, alertname: RingstreamRestarted, exp_alerts: []}

  - name: the service was never scraped
    interval: 15s
    input_series:
      - {series: 'up{job="other"}', values: 1x120}
    alert_rule_test:
      - eval_time: 2m
        alertname: RingstreamMetricsMissing
        exp_alerts:
          - exp_labels: {job: ringstream, severity: critical}
            exp_annotations:
              summary: The service's metrics are gone, so none of its other alerts can fire
              action: >-
                See that the service exists, and that Prometheus lists it under the job ringstream.
      - {eval_time: 2m, alertname: RingstreamRelayMetricsMissing, exp_alerts: []}

  - name: one of two namespaces loses its service
    interval: 15s
    input_series:
      - {series: 'ringstream_start_time_seconds{job="ringstream", namespace="a"}', values: 1x120}
      - {series: 'ringstream_start_time_seconds{job="ringstream", namespace="b"}', values: 1x40 stale}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamMetricsMissing, exp_alerts: []}
      - eval_time: 12m
        alertname: RingstreamMetricsMissing
        exp_alerts:
          - exp_labels: {job: ringstream, namespace: b, severity: critical}
            exp_annotations:
              summary: The service's metrics are gone, so none of its other alerts can fire
              action: >-
                See that the service exists, and that Prometheus lists it under the job ringstream.

  - name: another program answers in place of one of two services
    interval: 15s
    input_series:
      - {series: 'ringstream_start_time_seconds{job="ringstream", instance="a"}', values: 1x120}
      - {series: 'ringstream_start_time_seconds{job="ringstream", instance="b"}', values: 1x40 stale}
      - {series: 'up{job="ringstream", instance="b"}', values: 1x120}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamMetricsMissing, exp_alerts: []}
      - eval_time: 12m
        alertname: RingstreamMetricsMissing
        exp_alerts:
          - exp_labels: {job: ringstream, instance: b, severity: critical}
            exp_annotations:
              summary: The service's metrics are gone, so none of its other alerts can fire
              action: >-
                See that the service exists, and that Prometheus lists it under the job ringstream.

  - name: a service that is down raises one alert
    interval: 15s
    input_series:
      - {series: 'ringstream_start_time_seconds{job="ringstream"}', values: 1x40 stale}
      - {series: 'up{job="ringstream"}', values: 1x40 0x80}
    alert_rule_test:
      - {eval_time: 12m, alertname: RingstreamMetricsMissing, exp_alerts: []}

  - name: the relay saves what a writer has left
    interval: 15s
    input_series:
      - {series: 'ringstream_relay_rescue_files_total{job="ringstream-relay"}', values: 0x40 1x80}
      - {series: 'ringstream_relay_rescue_waiting_bytes{job="ringstream-relay"}', values: 0x36 9000x3 0x10 9000x60}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamRelayRescued, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamRelayRescued
        exp_alerts:
          - exp_labels: {job: ringstream-relay, severity: warning}
            exp_annotations:
              summary: Raw frames that the file writer did not get were saved in the relay's rescue folder
              action: >-
                This is harmless after an abort. Otherwise send the writer the file that the log names, with
                ringstream simulate.
      - {eval_time: 10m, alertname: RingstreamRelayRescueStuck, exp_alerts: []}
      - eval_time: 16m
        alertname: RingstreamRelayRescueStuck
        exp_alerts:
          - exp_labels: {job: ringstream-relay, severity: critical}
            exp_annotations:
              summary: Raw frames wait in the relay's memory for a disk that does not take them
              action: >-
                Make room in the relay's rescue folder. Do not restart the relay before that.

  - name: the relay restarts between two scrapes
    interval: 15s
    input_series:
      - {series: 'ringstream_relay_start_time_seconds{job="ringstream-relay"}', values: 1x8 120x110}
      - {series: 'up{job="ringstream-relay"}', values: 1x120}
    alert_rule_test:
      - {eval_time: 1m, alertname: RingstreamRelayRestarted, exp_alerts: []}
      - eval_time: 3m
        alertname: RingstreamRelayRestarted
        exp_alerts:
          - exp_labels: {job: ringstream-relay, severity: critical}
            exp_annotations:
              summary: The relay has restarted, so the raw files may lack frames
              action: >-
                Unless you did it between two series, check the raw files of that time, and look in the rescue folder.
      - {eval_time: 9m, alertname: RingstreamRelayRestarted, exp_alerts: []}

  - name: the relay comes back as a new pod, and then vanishes
    interval: 15s
    input_series:
      - {series: 'ringstream_relay_start_time_seconds{job="ringstream-relay", instance="old"}', values: 1x40 stale}
      - {series: 'ringstream_relay_start_time_seconds{job="ringstream-relay", instance="new"}', values: _x41 600x40 stale}
    alert_rule_test:
      - {eval_time: 9m, alertname: RingstreamRelayRestarted, exp_alerts: []}
      - eval_time: 11m
        alertname: RingstreamRelayRestarted
        exp_alerts:
          - exp_labels: {job: ringstream-relay, instance: new, severity: critical}
            exp_annotations:
              summary: The relay has restarted, so the raw files may lack frames
              action: >-
                Unless you did it between two series, check the raw files of that time, and look in the rescue folder.
      - {eval_time: 17m, alertname: RingstreamRelayRestarted, exp_alerts: []}
      - {eval_time: 19m, alertname: RingstreamRelayMetricsMissing, exp_alerts: []}
      - eval_time: 23m
        alertname: RingstreamRelayMetricsMissing
        exp_alerts:
          - exp_labels: {job: ringstream-relay, severity: critical}
            exp_annotations:
              summary: The relay's metrics are gone, so none of its other alerts can fire
              action: >-
                Start the relay, or see that Prometheus lists it under the job ringstream-relay.
