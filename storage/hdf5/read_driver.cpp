#include "storage/hdf5/read_driver.hpp"

#include <fcntl.h>
#include <hdf5.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <limits>
#include <tuple>
#include <vector>

#include "core/buffer.hpp"
#include "core/descriptor.hpp"
#include "storage/hdf5/missing_data.hpp"

namespace ringstream::hdf5 {

class OpenFile {
 public:
  explicit OpenFile(const char* file_name) : name(file_name), descriptor(::open(file_name, O_RDONLY | O_CLOEXEC)) {
    if (descriptor.valid()) ::fstat(descriptor.get(), &status);
  }

  std::string name;
  Descriptor descriptor;
  /// HDF5 asks for its address.
  int number = descriptor.get();
  struct stat status{};
};

namespace {

constexpr hsize_t max_stored_chunk_bytes = hsize_t{1} << 32U;

struct DriverFile : H5FD_t {
  std::shared_ptr<OpenFile> file;
  haddr_t end_of_addresses = 0;
};

/// While set, a read of raw data is noted here and not made.
thread_local ChunkExtent* noted_read = nullptr;

const DriverFile& driver_file(const H5FD_t* file) { return *static_cast<const DriverFile*>(file); }

void report_driver_error(const char* cause) {
  H5Epush2(H5E_DEFAULT, __FILE__, "driver", __LINE__, H5E_ERR_CLS, H5E_IO, H5E_READERROR, "%s", cause);
}

H5FD_t* driver_open(const char* name, unsigned flags, hid_t /*access*/, haddr_t /*largest*/) {
  if ((flags & H5F_ACC_RDWR) != 0 || ReadLimit::forbids(name)) return nullptr;
  auto file = std::make_shared<OpenFile>(name);
  if (file->descriptor.valid()) return new DriverFile{{}, std::move(file)};
  report_driver_error(std::strerror(errno));
  return nullptr;
}

herr_t driver_read(H5FD_t* from, H5FD_mem_t kind, hid_t /*transfer*/, haddr_t address, size_t size, void* into) {
  const auto& file = driver_file(from).file;
  if (noted_read != nullptr && kind == H5FD_MEM_DRAW) {
    *noted_read = {.file = file, .offset = address, .size = size};
    return 0;
  }
  const std::span bytes(static_cast<std::byte*>(into), size);
  const std::optional<std::size_t> got = file->descriptor.read_at(address, bytes);
  // HDF5 reads metadata in blocks that may reach past the end. Data must not turn into zeros that way.
  if (!got || (kind == H5FD_MEM_DRAW && *got < size)) {
    report_driver_error(got ? "the file ends before its data do" : std::strerror(errno));
    return -1;
  }
  std::ranges::fill(bytes.subspan(*got), std::byte{0});
  return 0;
}

int driver_compare(const H5FD_t* left, const H5FD_t* right) {
  const auto identity = [](const H5FD_t* file) {
    return std::tuple(driver_file(file).file->status.st_dev, driver_file(file).file->status.st_ino);
  };
  return (identity(left) > identity(right)) - (identity(left) < identity(right));
}

hid_t register_read_driver() {
  H5FD_class_t driver{};
  driver.version = H5FD_CLASS_VERSION;
  driver.value = 477;  // From the range that HDF5 leaves to private drivers.
  driver.name = "ringstream";
  driver.maxaddr = std::numeric_limits<off_t>::max();
  driver.fc_degree = H5F_CLOSE_WEAK;
  driver.open = driver_open;
  driver.close = [](H5FD_t* file) {
    delete static_cast<DriverFile*>(file);
    return 0;
  };
  driver.cmp = driver_compare;
  driver.query = [](const H5FD_t*, unsigned long* features) {
    *features = H5FD_FEAT_POSIX_COMPAT_HANDLE | H5FD_FEAT_SUPPORTS_SWMR_IO;
    return 0;
  };
  driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t) { return driver_file(file).end_of_addresses; };
  driver.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t end) {
    static_cast<DriverFile*>(file)->end_of_addresses = end;
    return 0;
  };
  driver.get_eof = [](const H5FD_t* file, H5FD_mem_t) {
    return static_cast<haddr_t>(driver_file(file).file->status.st_size);
  };
  driver.get_handle = [](H5FD_t* file, hid_t, void** handle) {
    *handle = &driver_file(file).file->number;
    return 0;
  };
  driver.read = driver_read;
  driver.write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t, size_t, const void*) { return -1; };
  return check(H5FDregister(&driver), "cannot register a file driver with HDF5");
}

}  // namespace

void ChunkExtent::read(std::span<std::byte> into) const {
  const std::optional<std::size_t> got = file->descriptor.read_at(offset, into.first(size));
  if (got == size) return;
  throw MissingData(MissingData::Reason::unreadable,
                    fmt::format("{}: {}", file->name, got ? "it ends before its data do" : std::strerror(errno)));
}

Handle read_driver_access() {
  static const hid_t driver = register_read_driver();
  Handle access = own(H5Pcreate(H5P_FILE_ACCESS), "cannot make a file access list");
  check(H5Pset_driver(access, driver, nullptr), "cannot select our file driver");
  return access;
}

std::optional<ChunkExtent> find_chunk(Id dataset, std::span<const std::uint64_t> corner) {
  const std::vector<hsize_t> offset(corner.begin(), corner.end());
  hsize_t size = 0;
  if (H5Dget_chunk_storage_size(dataset, offset.data(), &size) < 0) {
    const std::string cause = last_cause();
    if (cause.find("not allocated") == std::string::npos) throw Failure("cannot find a chunk: {}", cause);
    size = 0;
  }
  if (size == 0) return std::nullopt;
  if (size > max_stored_chunk_bytes) throw Failure("a chunk claims {} bytes, more than any frame takes", size);

  // Only addresses, since the driver leaves it untouched.
  static Buffer room;
  if (room.size() < size) room = Buffer::allocate(std::bit_ceil(size));
  ChunkExtent extent;
  std::uint32_t filter_mask = 0;
  noted_read = &extent;
#if H5_VERSION_GE(2, 0, 0)
  std::size_t capacity = room.size();
  const herr_t status = H5Dread_chunk2(dataset, H5P_DEFAULT, offset.data(), &filter_mask, room.data(), &capacity);
#else
  const herr_t status = H5Dread_chunk(dataset, H5P_DEFAULT, offset.data(), &filter_mask, room.data());
#endif
  noted_read = nullptr;
  check(status, "cannot find a chunk");
  if (!extent.file) throw Failure("HDF5 {} did not ask our driver for a chunk", library_version());
  struct stat now{};
  if (::fstat(extent.file->descriptor.get(), &now) != 0 || extent.size > static_cast<std::size_t>(now.st_size)) {
    throw Failure("a chunk claims {} bytes, more than its file holds", extent.size);
  }
  extent.filter_mask = filter_mask;
  return extent;
}

}  // namespace ringstream::hdf5
