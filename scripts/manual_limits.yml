# The manual's page of limits. Each line names a file, the constant there, and its unit if that is not in its type.
Frames and streams:
  Pixels in a frame or an image: core/shape.hpp max_frame_pixels
  Pixels in an int8 frame: protocol/signed_pixels.hpp max_int8_pixels
  Pixels for which a header alone builds a plan: pipeline/stages/planner.cpp plausible_pixels
  Blocks in a compressed frame: protocol/chunk.cpp most_chunk_blocks
  A message, beyond which the connection is made anew: transport/source_socket.hpp longest_message bytes
  Its parts, except in `relay` and `record`: protocol/zmtp_receiver.hpp usual_most_parts
  A JSON part, user data, or a start's fields: protocol/parse/fault.hpp max_metadata_bytes bytes
  Their nesting: protocol/parse/fault.hpp max_nesting
  Keys of a Stream V2 message: protocol/parse/stream_v2.cpp most_fields
  Channels: protocol/parse/fault.hpp max_channels
  A name in a header, beyond which it is cut: protocol/parse/fault.hpp max_name_bytes bytes
  Links: sources/series/series_tracker.hpp most_links
  Senders with `--source-bind`: transport/direct_source.cpp most_senders
  Closed series whose images are known as `stale`: sources/series/known_series.cpp closed_series_kept
  An EPICS frame as it is sent: sources/pva/nd_array.hpp most_value_bytes bytes
  Its attributes that are read: sources/pva/nd_array.hpp most_attributes
  Starts and ends that a relay spills: relay/spill_file.cpp most_messages
Input files:
  Frames in a CBF, TIFF or EDF file: storage/images/formats.hpp most_images_in_file
  Its header: storage/images/formats.hpp most_header_bytes bytes
  Values that are taken from headers: storage/images/image_header.hpp most_header_values
  A gzipped file, inflated: storage/images/file_bytes.hpp most_inflated_bytes bytes
  A jump in a watched folder's numbers within a series: sources/folder/names.hpp widest_gap
  Missing files in a row among numbered HDF5 sources: storage/hdf5/dataset.cpp max_missing_numbered_sources
  Nesting of virtual datasets: storage/hdf5/source_tracer.cpp max_virtual_depth
  A PONI file: reduce/geometry/poni_fields.cpp most_poni_bytes bytes
  A spline: reduce/geometry/spline.cpp most_spline_bytes bytes
  Its knots along an axis: reduce/geometry/spline.cpp most_spline_knots
  Pixels in a detector file: storage/images/detector_file.cpp most_stored_pixels
  Spacings that are used from a `.D` file: calibration/calibrant.cpp most_reflections
Reductions:
  Bins along an axis: products/settings/values.hpp most_axis_bins
  Bins of a reduction: reduce/geometry/binning.hpp max_bins
  Its weights, of which a pixel has one for each bin that it reaches: reduce/geometry/binning.hpp max_matrix_entries
  Its name, of letters, digits, `_` and `-`: products/settings/values.cpp longest characters
  Peaks in a fit: products/kinds/fit.cpp most_fitted_peaks
  Cells of a scan's map: products/mapping/scan_grid.hpp most_map_cells
  Engines in `--device`: pipeline/engine_choice.cpp most_engines
Beamline values:
  A message: sources/values/value_message.hpp most_bytes bytes
  Names in a series, and standing ones: sources/values/value_store.hpp most_value_names
  Values that wait for their frames: sources/values/value_store.hpp most_held
  Their wait for a series: sources/values/value_store.hpp early_life
  Series that they wait for: sources/values/value_store.hpp most_series
  Remembered changes of a standing value: sources/values/value_store.cpp most_changes
  Samples of a log in messages, beyond which the older half goes: sources/values/live_logs.hpp most_samples
  Silence of such a log, after which it ends: sources/values/live_logs.cpp longest_silence
  A PandABox's numbers that wait: sources/values/capture_queue.hpp most_numbers
Saving and exporting:
  Rows for frames that never came, beside 16 for each that did: storage/nexus/row_map.hpp gap_allowance
  Rows for a gap beyond the announced frames: storage/nexus/row_map.hpp unannounced_gap
  Rows for lost frames at the end, unless the series has more: storage/nexus/row_map.hpp tail_allowance
  Entries before the service starts another file: storage/nexus/nexus_file.cpp many
  Entries from `reduce`: storage/nexus/groups.hpp most_members
  A field in a file's name, beyond which it is cut: pipeline/saving/name_template.cpp longest_name_field bytes
  The `metadata` of a series: pipeline/saving/save_target.cpp most_metadata_bytes bytes
  Points in a frame of an array that is put into a table unasked: pipeline/export/table_writer.cpp most_points_unasked
HTTP, subscribers and the page:
  A request's body: http/route.hpp usual_body bytes
  An upload: server/control/routes.cpp largest_upload bytes
  Changes under way: http/http_server.cpp free_changes
  Uploads among them: http/http_server.cpp free_large_bodies
  Topics of a subscriber: protocol/zmtp.cpp most_prefixes
  Results in a published message of several frames: server/publish/publisher.cpp rows_bytes_in_message bytes
  Open pages: http/http_server.hpp most_sockets
  Rows of a waterfall or a trend: server/live/history.hpp most_rows
  Columns of a waterfall: server/live/history.hpp most_columns
  Trends of a reduction: server/live/history.hpp most_trends
  Frames whose pixels can still be read after a pause: server/live/picture.cpp most_kept_pictures
