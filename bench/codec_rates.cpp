#include <array>

#include "bench/measurements.hpp"

namespace ringstream::bench {
namespace {

struct TimedCoding {
  const char* name;
  Codec codec;
  std::size_t block_bytes;
};

/// The last but one is the default of HDF5's filter.
constexpr std::array timed_codings{TimedCoding{"bslz4, blocks of 1 kB", Codec::bitshuffle_lz4, 1024},
                                   TimedCoding{"bslz4, blocks of 6,176 B", Codec::bitshuffle_lz4, 6176},
                                   TimedCoding{"bslz4, blocks of 32 kB", Codec::bitshuffle_lz4, 32768},
                                   TimedCoding{"bslz4, blocks of 1 MB", Codec::bitshuffle_lz4, 1U << 20U},
                                   TimedCoding{"LZ4, blocks of 8 kB", Codec::lz4_hdf5, 8192},
                                   TimedCoding{"LZ4, one block", Codec::lz4_hdf5, 1U << 30U},
                                   TimedCoding{"LZ4, one bare block", Codec::lz4_block, 0}};

}  // namespace

void measure_codecs(const Context& context) {
  const Baseline usual = context.report("bslz4, blocks of 8 kB", reduce_rates(context, Task::pattern, Memory::host));
  for (const auto& [name, codec, block_bytes] : timed_codings) {
    const BenchWorkload workload(context.workload, codec, block_bytes);
    const Context recoded{context.options, workload, context.engine, context.on_figure};
    const std::vector<double> rates = reduce_rates(recoded, Task::pattern, Memory::host);
    context.report(name, rates, usual);
    if (context.engine.memory() == Memory::host) continue;
    // Chunks that are compressed less take longer on the bus, whatever decodes them.
    context.report(std::string(name) + ", of the bus", rates,
                   {{"its bare copy", spread_of(copy_rates(recoded)).median}});
  }
}

}  // namespace ringstream::bench
