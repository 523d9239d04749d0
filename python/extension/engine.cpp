#include <algorithm>

#include "core/errors.hpp"
#include "pipeline/engine_choice.hpp"
#include "python/extension/bindings.hpp"
#include "reduce/engine/checks.hpp"
#include "reduce/recipe/header_checks.hpp"

namespace ringstream::python {
namespace {

/// An address and a length.
using Extent = std::pair<std::uintptr_t, std::size_t>;
/// The index of the first bad chunk, the fault's name and its description.
using Fault = std::pair<std::size_t, std::pair<std::string_view, std::string_view>>;

template <typename Result>
std::optional<Fault> first_fault(const Result& result) {
  const auto found = std::ranges::find_if(result.faults, [](ChunkFault fault) { return fault != ChunkFault::none; });
  if (found == result.faults.end()) return std::nullopt;
  return Fault(found - result.faults.begin(), {name_of(*found), describe(*found)});
}

void make_batch(Batch* self, const FrameFormat& format, std::optional<std::uint32_t> saturation, const SharedPlan& plan,
                const SeriesHeader& header, bool were_integers, const std::vector<Extent>& chunks, bool on_device) {
  Batch batch{.format = format,
              .saturation = saturation ? saturation : header.saturation,
              .memory = memory_from(on_device),
              .meaning = pixel_meaning(*plan.request, header)};
  batch.meaning.were_integers = were_integers;
  apply_count_limits(*plan.request, batch);
  for (const auto& [address, length] : chunks) batch.chunks.push_back(span_at(address, length));
  new (self) Batch(std::move(batch));
}

/// Makes room for `total` rows at the first call.
void put_rows(Buffer& all, std::size_t first, std::size_t total, const Buffer& rows, std::size_t count) {
  if (rows.empty()) return;
  const std::size_t row_bytes = rows.size() / count;
  if (all.empty()) all = Buffer::allocate(total * row_bytes);
  std::ranges::copy(rows.bytes(), all.data() + first * row_bytes);
}

BatchResult joined_results(const std::vector<BatchResult>& parts) {
  std::size_t total = 0;
  for (const BatchResult& part : parts) total += part.faults.size();
  BatchResult all;
  for (std::size_t first = 0; const BatchResult& part : parts) {
    put_result(all, std::exchange(first, first + part.faults.size()), total, part);
  }
  return all;
}

Batch part_of_batch(const Batch& whole, std::size_t first, std::size_t end) {
  Batch part = whole;
  part.chunks.clear();
  for (std::size_t index = first; index < end; ++index) part.chunks.push_back(whole.chunks.at(index));
  return part;
}

void bind_batch(nb::module_& module) {
  nb::enum_<Codec>(module, "Codec")
      .value("raw", Codec::raw)
      .value("bslz4", Codec::bitshuffle_lz4)
      .value("bszstd", Codec::bitshuffle_zstd)
      .value("lz4", Codec::lz4_hdf5)
      .value("lz4_block", Codec::lz4_block);

  nb::class_<FrameFormat>(module, "FrameFormat")
      .def("__init__",
           [](FrameFormat* self, ShapePair shape, std::string_view type, Codec codec) {
             check_shape(shape_from(shape));
             new (self) FrameFormat{shape_from(shape), data_type_named(type), codec};
           })
      .def(
          "encode",
          [](const FrameFormat& self, Extent pixels) {
            return Buffer::copy_of<std::byte>(encode_chunk(self, span_at(pixels.first, pixels.second)));
          },
          WithoutGil());

  nb::class_<Batch>(module, "Batch").def("__init__", &make_batch).def("part", &part_of_batch);
  module.def("gathered_type", [](std::string_view type) { return name_of(gathered_type(data_type_named(type))); });
}

void bind_results(nb::module_& module) {
  constexpr auto copy = nb::rv_policy::copy;
  nb::class_<IntegrationResult>(module, "IntegrationResult")
      .def_ro("intensity", &IntegrationResult::intensity, copy)
      .def_ro("sigma", &IntegrationResult::sigma, copy)
      .def_ro("signal", &IntegrationResult::signal, copy)
      .def_ro("normalization", &IntegrationResult::normalization, copy);
  nb::class_<BatchResult>(module, "BatchResult")
      .def_static("joined", &joined_results, WithoutGil())
      .def_prop_ro("fault", &first_fault<BatchResult>)
      .def_ro("integrations", &BatchResult::integrations, copy);
  nb::class_<DenseFrames>(module, "DenseFrames")
      .def_prop_ro("fault", &first_fault<DenseFrames>)
      .def_ro("pixels", &DenseFrames::pixels, copy);
  nb::class_<SparseFrames>(module, "SparseFrames")
      .def_prop_ro("fault", &first_fault<SparseFrames>)
      .def_ro("first", &SparseFrames::first)
      .def_ro("indices", &SparseFrames::indices, copy)
      .def_ro("values", &SparseFrames::values, copy);
}

BatchResult reduce_on(Worker& worker, const SharedPlan& plan, const Batch& batch, bool to_device) {
  return worker.reduce(plan.plan, batch, memory_from(to_device));
}

DenseFrames decompress_on(Worker& worker, const Batch& batch, bool to_device) {
  return worker.decompress(batch, memory_from(to_device));
}

SparseFrames sparsify_on(Worker& worker, const SharedPlan& plan, const Batch& batch, double cut, bool to_device) {
  return worker.sparsify(plan.plan, batch, cut, memory_from(to_device));
}

Buffer gather_on(Worker& worker, std::uintptr_t address, bool on_device, std::string_view type, std::size_t count,
                 ShapePair shape, std::array<std::ptrdiff_t, 3> strides) {
  return worker.gather({.data = span_at(address, 0).data(),
                        .memory = memory_from(on_device),
                        .type = data_type_named(type),
                        .count = count,
                        .shape = shape_from(shape),
                        .strides = strides});
}

Buffer copy_on(Worker& worker, Extent bytes, bool on_device, bool to_device) {
  return worker.copy(span_at(bytes.first, bytes.second), memory_from(on_device), memory_from(to_device));
}

std::shared_ptr<Engine> make_single_engine(std::string_view device, std::size_t threads) {
  if (device.find(',') != std::string_view::npos) {
    throw InputError("device is '{}': a Reducer's arrays lie on one device, so make a Reducer for each", device);
  }
  return choose_engine(device, threads).engine;
}

}  // namespace

void put_result(BatchResult& all, std::size_t first, std::size_t total, const BatchResult& part) {
  using Result = IntegrationResult;
  all.integrations.resize(part.integrations.size());
  for (std::size_t index = 0; index < part.integrations.size(); ++index) {
    for (const auto array : {&Result::intensity, &Result::sigma, &Result::signal, &Result::normalization,
                             &Result::variance, &Result::minimum, &Result::maximum}) {
      put_rows(all.integrations[index].*array, first, total, part.integrations[index].*array, part.faults.size());
    }
  }
  all.faults.resize(total);
  std::ranges::copy(part.faults, all.faults.data() + first);
  all.spots.resize(part.spots.size());
  for (std::size_t search = 0; search < part.spots.size(); ++search) {
    all.spots[search].resize(total);
    std::ranges::copy(part.spots[search], all.spots[search].data() + first);
  }
  if (part.statistics.empty()) return;
  all.statistics.resize(total);
  std::ranges::copy(part.statistics, all.statistics.data() + first);
}

void bind_engine(nb::module_& module) {
  bind_batch(module);
  bind_results(module);

  nb::class_<Worker>(module, "Worker")
      .def("reduce", &reduce_on, WithoutGil())
      .def("decompress", &decompress_on, WithoutGil())
      .def("sparsify", &sparsify_on, WithoutGil())
      .def("gather", &gather_on, WithoutGil())
      .def("copy", &copy_on, WithoutGil())
      .def("wait_for", &Worker::wait_for, WithoutGil())
      .def_prop_ro("stream", &Worker::stream);

  nb::class_<Engine>(module, "Engine")
      .def_prop_ro("device", &Engine::device)
      .def("make_worker", &Engine::make_worker, WithoutGil());
  module.def("make_engine", &make_single_engine, WithoutGil());
}

}  // namespace ringstream::python
