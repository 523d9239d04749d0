#include "storage/nexus/reduced_frames.hpp"

#include "storage/hdf5/input_file.hpp"
#include "storage/hdf5/read.hpp"

namespace ringstream::nexus {

std::uint64_t reduced_frames_in(const std::string& path) {
  constexpr double absent = 0x1p64;
  const hdf5::Lock lock;
  std::uint64_t frames = 0;
  try {
    const hdf5::Handle file = hdf5::open_input_file(path);
    for (const std::string& entry : hdf5::member_names(file)) {
      const hdf5::Handle column = hdf5::try_open(file, entry + "/series/reduced");
      if (!column.valid()) continue;
      for (const double count : hdf5::read_numbers(column)) {
        if (count > 0 && count < absent) frames += static_cast<std::uint64_t>(count);
      }
    }
  } catch (const InputError&) {
    return 0;
  }
  return frames;
}

}  // namespace ringstream::nexus
