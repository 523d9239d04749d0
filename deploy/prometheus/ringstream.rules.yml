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
          action: >-
            Point the file writer at the relay, or stop the second service on its copy.

      - alert: RingstreamSourceLeft
        expr: ringstream_source_left > 0
        labels: {severity: critical}
        annotations:
          summary: The service has left a source that another consumer reads, and holds some of its raw messages
          action: >-
            /healthz names the recording that the other consumer lacks; send it with ringstream simulate. Wire in the
            relay, and restart the service.

      - alert: RingstreamLosingFrames
        expr: >-
          sum without (reason) (increase(ringstream_frames_dropped_total[5m]))
          + sum without (reason) (increase(ringstream_frames_rejected_total[5m]))
          + increase(ringstream_frames_missing_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Frames were dropped, rejected or missing in the last 5 minutes
          action: >-
            Look up the counter's reason in the manual's table of lost frames.

      - alert: RingstreamSeriesIncomplete
        expr: >-
          increase(ringstream_series_incomplete_total[5m]) > 0
          or increase(ringstream_series_joined_late_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A series lacked its start or some of its announced frames
          action: >-
            This is harmless after an abort, or a start of the service during a series. Otherwise look for missing
            frames.

      - alert: RingstreamResultsInDoubt
        expr: increase(ringstream_series_doubted_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A series was reduced with a {{ $labels.kind }} that is in doubt
          action: >-
            Settle the doubt that the log names, and make up that series with ringstream reduce.

      - alert: RingstreamDetectorDropping
        expr: increase(ringstream_detector_frames_dropped_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The detector has dropped frames that nobody fetched in time
          action: >-
            Check the network, add --links, and prefer --overload shed.

      - alert: RingstreamFallingBehind
        expr: >-
          ringstream_buffer_used_bytes / ringstream_buffer_capacity_bytes > 0.5
          or rate(ringstream_frame_latency_seconds_sum[1m]) / rate(ringstream_frame_latency_seconds_count[1m]) > 2
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: The buffer is over half full, or frames take over 2 s
          action: >-
            See on the dashboard which stage is busy. For the engine, ask for fewer bins or reductions; for the
            outputs, check the disk and --values-wait.

      - alert: RingstreamSourceDown
        expr: ringstream_source_links_connected < ringstream_source_links unless ringstream_source_left > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A link to the detector's stream is down
          action: >-
            Check the detector or relay, the network and --source. The service reconnects by itself.

      - alert: RingstreamStreamOff
        expr: ringstream_detector_stream_enabled < ringstream_detector_configured
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The detector's stream is off or on its other port, or its API does not answer
          action: >-
            Switch the stream on, in the format of the port in --source. If the API is silent, check the network and
            --detector.

      - alert: RingstreamDiskFailing
        expr: >-
          ringstream_save_failing > 0
          or sum without (reason) (increase(ringstream_save_errors_total[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Results cannot be saved; the disk is full, slow or gone
          action: >-
            Make room, or change the folder. Publishing goes on, and ringstream reduce makes the same results from the
            raw files.

      - alert: RingstreamExportUnfinished
        expr: increase(ringstream_export_unfinished_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A saved file was not exported whole
          action: >-
            Make room, or export only a sum with --export-reduction. Make up the text with ringstream export.

      - alert: RingstreamValuesAbsent
        expr: increase(ringstream_values_absent_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Frames went without a beamline value, so what is divided by it or mapped over it lacks them
          action: >-
            Check the sender of the value that the log names. If it is only slow, raise --values-wait.

      - alert: RingstreamEngineFailed
        expr: ringstream_engine_degraded > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: The GPU has failed, and the CPU stands in
          action: >-
            Read /healthz. For lack of memory, end the card's other users. Otherwise restart between two series, and
            look for Xid in dmesg.

      - alert: RingstreamReloadRefused
        expr: ringstream_config_reload_failed > 0
        labels: {severity: warning}
        annotations:
          summary: The settings file was refused, so the settings in force differ from it
          action: >-
            Correct the key that the log names, and reload.

      - alert: RingstreamDown
        expr: up{job="ringstream"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The service does not answer
          action: >-
            Read the end of the log. After exit status 2, correct the setting that it names.

      # A new pod has another address, so its start is compared with those of its whole job.
      - alert: RingstreamRestarted
        expr: >-
          changes(ringstream_start_time_seconds[5m]) > 0
          or ringstream_start_time_seconds > on (job, namespace) group_left
          max by (job, namespace) (max_over_time(ringstream_start_time_seconds[1d] offset 5m))
        labels: {severity: warning}
        annotations:
          summary: The service has restarted
          action: >-
            Unless you did it, read the log from before the restart. A running series was joined late.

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
          action: >-
            See that the service exists, and that Prometheus lists it under the job ringstream.

  - name: ringstream-answers
    rules:
      # A reduction's counters appear with its first results, which `increase` would miss.
      - alert: RingstreamFitsFailing
        expr: >-
          increase(ringstream_answers_failed_total[5m]) / increase(ringstream_answers_total[5m]) > 0.5
          or (ringstream_answers_failed_total / ringstream_answers_total > 0.5
          unless ringstream_answers_total offset 5m)
        labels: {severity: warning}
        annotations:
          summary: Most of the fits, strains, lattices or radii of {{ $labels.reduction }} failed in the last 5 minutes
          action: >-
            This is harmless without beam or sample. Otherwise look up the result's failure, and move its range or
            correct its model.

  - name: ringstream-operators
    rules:
      - alert: RingstreamOperatorFailing
        expr: increase(ringstream_operator_uncorrected_frames_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Results are NaN because a correction in Python failed or was late
          action: >-
            Mend the operator, or raise its timeout.

  - name: ringstream-detectors
    rules:
      - alert: RingstreamMergeIncomplete
        expr: >-
          increase(ringstream_frames_unmerged_total[5m]) > 0
          or increase(ringstream_series_without_detector_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Detector {{ $labels.detector }} was late or absent, so merged results lack it
          action: >-
            Check that detector's source and trigger, or raise --detector-wait. Merge that series with ringstream
            reduce.

  - name: ringstream-panda
    rules:
      - alert: RingstreamPandaDown
        expr: ringstream_panda_connected == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The PandABox cannot be read, so frames get none of its values
          action: >-
            Check the box, the network and --values-source. The service reconnects by itself.

  - name: ringstream-relay
    rules:
      - alert: RingstreamRelayPushingBack
        expr: increase(ringstream_relay_pushed_back_seconds_total[2m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The relay holds back the detector, which may drop raw frames
          action: >-
            Pause the acquisition, and mend the writer or its disk. Do not restart the relay, whose buffer holds the
            raw data.

      - alert: RingstreamRelayBufferFilling
        expr: ringstream_relay_buffer_used_bytes / ringstream_relay_buffer_capacity_bytes > 0.25
        labels: {severity: warning}
        annotations:
          summary: The file writer is behind, and the relay's buffer is over a quarter full
          action: >-
            Check the writer's disk and network. A larger --buffer-size bridges bursts.

      - alert: RingstreamRelayWriterAway
        expr: ringstream_relay_writer_connections == 0 and ringstream_relay_buffer_messages > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: Raw data waits in the relay, and no file writer is connected
          action: >-
            Start the writer, or point it at the relay.

      - alert: RingstreamRelayRescued
        expr: increase(ringstream_relay_rescue_files_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Raw frames that the file writer did not get were saved in the relay's rescue folder
          action: >-
            This is harmless after an abort. Otherwise send the writer the file that the log names, with ringstream
            simulate.

      - alert: RingstreamRelayRescueStuck
        expr: ringstream_relay_rescue_waiting_bytes > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Raw frames wait in the relay's memory for a disk that does not take them
          action: >-
            Make room in the relay's rescue folder. Do not restart the relay before that.

      - alert: RingstreamRelayExtraReader
        expr: ringstream_relay_writer_connections > ringstream_relay_writer_links
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A further reader waits on the writer's port, and would succeed the writer
          action: >-
            Disconnect the address in the relay's log before the writer restarts, or raise --writer-links if it is the
            writer's.

      - alert: RingstreamRelaySourceDown
        expr: ringstream_relay_source_connected == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The relay is not connected to the detector
          action: >-
            Check the detector, the network and the relay's --source. It reconnects by itself.

      - alert: RingstreamRelaySourceError
        expr: increase(ringstream_relay_source_errors_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The relay could not take a message from the detector
          action: >-
            Read the cause in the log, and check the running series' raw files for missing frames.

      - alert: RingstreamRelayLateMessages
        expr: increase(ringstream_relay_late_messages_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A link to the detector was so late that the file writer got images outside their series
          action: >-
            Check that series' raw files. Mend the network, or raise the relay's --reorder-wait.

      - alert: RingstreamRelayShedding
        expr: >-
          increase(ringstream_relay_copy_shed_images_total[5m]) > 0
          or increase(ringstream_relay_copy_forgotten_series_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The service is slow or away and misses images; the writer does not
          action: >-
            The raw data is whole. See to the service, and make up the patterns with ringstream reduce.

      - alert: RingstreamRelayDown
        expr: up{job="ringstream-relay"} == 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: The relay does not answer, so the file writer may get nothing
          action: >-
            Start the relay, or point the writer at the detector.

      - alert: RingstreamRelayRestarted
        expr: >-
          changes(ringstream_relay_start_time_seconds[5m]) > 0
          or ringstream_relay_start_time_seconds > on (job, namespace) group_left
          max by (job, namespace) (max_over_time(ringstream_relay_start_time_seconds[1d] offset 5m))
        labels: {severity: critical}
        annotations:
          summary: The relay has restarted, so the raw files may lack frames
          action: >-
            Unless you did it between two series, check the raw files of that time, and look in the rescue folder.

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
          action: >-
            Start the relay, or see that Prometheus lists it under the job ringstream-relay.
