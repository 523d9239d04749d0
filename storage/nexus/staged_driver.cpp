#include "storage/nexus/staged_driver.hpp"

#include <hdf5.h>
// It relies on hdf5.h.
#include <H5FDdevelop.h>

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <new>

#include "core/log.hpp"
#include "storage/nexus/groups.hpp"

namespace ringstream::nexus {
namespace {

struct StagedDriverSettings {
  StagedFile* bytes = nullptr;
};

/// An open file, as HDF5's virtual file layer sees it.
struct StagedDriverFile : H5FD_t {
  StagedFile* bytes = nullptr;
  haddr_t allocated = 0;

  static StagedDriverFile& of(H5FD_t* file) { return *static_cast<StagedDriverFile*>(file); }
  static const StagedDriverFile& of(const H5FD_t* file) { return *static_cast<const StagedDriverFile*>(file); }
};

/// No exception may pass through HDF5.
template <typename Work>
herr_t as_driver_status(const Work& work) {
  try {
    work();
    return 0;
  } catch (const std::exception& error) {
    log::error("{}", error.what());
    return -1;
  }
}

void set_driver_lifetime(H5FD_class_t& driver) {
  driver.fapl_size = sizeof(StagedDriverSettings);
  driver.open = [](const char*, unsigned, hid_t access, haddr_t) -> H5FD_t* {
    const auto* settings = static_cast<const StagedDriverSettings*>(H5Pget_driver_info(access));
    return settings == nullptr ? nullptr : new (std::nothrow) StagedDriverFile{{}, settings->bytes};
  };
  driver.close = [](H5FD_t* file) -> herr_t {
    delete &StagedDriverFile::of(file);
    return 0;
  };
  driver.cmp = [](const H5FD_t* one, const H5FD_t* other) {
    const StagedFile* first = StagedDriverFile::of(one).bytes;
    const StagedFile* second = StagedDriverFile::of(other).bytes;
    return static_cast<int>(std::less()(second, first)) - static_cast<int>(std::less()(first, second));
  };
  driver.query = [](const H5FD_t*, unsigned long* features) -> herr_t {
    *features = H5FD_FEAT_SUPPORTS_SWMR_IO;
    return 0;
  };
}

void set_driver_access(H5FD_class_t& driver) {
  driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t) { return StagedDriverFile::of(file).allocated; };
  driver.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t end) -> herr_t {
    StagedDriverFile::of(file).allocated = end;
    return 0;
  };
  driver.get_eof = [](const H5FD_t* file, H5FD_mem_t) -> haddr_t { return StagedDriverFile::of(file).bytes->size(); };
  driver.read = [](H5FD_t* file, H5FD_mem_t, hid_t, haddr_t offset, std::size_t size, void* data) {
    const std::span bytes(static_cast<std::byte*>(data), size);
    return as_driver_status([&] { StagedDriverFile::of(file).bytes->read(offset, bytes); });
  };
  driver.write = [](H5FD_t* file, H5FD_mem_t, hid_t, haddr_t offset, std::size_t size, const void* data) {
    const Bytes bytes(static_cast<const std::byte*>(data), size);
    return as_driver_status([&] { StagedDriverFile::of(file).bytes->write(offset, bytes); });
  };
  driver.truncate = [](H5FD_t* file, hid_t, hbool_t) {
    return as_driver_status([&] { StagedDriverFile::of(file).bytes->grow(StagedDriverFile::of(file).allocated); });
  };
}

hid_t register_staged_driver() {
  H5FD_class_t driver{};
  driver.version = H5FD_CLASS_VERSION;
  // From the range that HDF5 leaves to private drivers. It is not stored in files.
  driver.value = 463;
  driver.name = "ringstream_staged";
  driver.maxaddr = std::numeric_limits<std::int64_t>::max();
  driver.fc_degree = H5F_CLOSE_WEAK;
  const std::array<H5FD_mem_t, H5FD_MEM_NTYPES> free_lists = {H5FD_FLMAP_DICHOTOMY};
  std::copy(free_lists.begin(), free_lists.end(), std::begin(driver.fl_map));
  set_driver_lifetime(driver);
  set_driver_access(driver);
  return hdf5::check(H5FDregister(&driver), "cannot register a file driver");
}

}  // namespace

hdf5::Handle create_staged_hdf5(StagedFile& bytes) {
  static const hid_t driver = register_staged_driver();
  const StagedDriverSettings settings{&bytes};
  const hdf5::Handle access = hdf5::own(H5Pcreate(H5P_FILE_ACCESS), "cannot create {}", bytes.path());
  hdf5::check(H5Pset_driver(access, driver, &settings), "cannot create {}", bytes.path());
  hdf5::check(H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110), "cannot create {}", bytes.path());
  // Columns gather whole chunks themselves, so a chunk cache would only copy them again.
  hdf5::check(H5Pset_cache(access, 0, 0, 0, 1), "cannot create {}", bytes.path());
  const hdf5::Handle layout = hdf5::own(H5Pcreate(H5P_FILE_CREATE), "cannot create {}", bytes.path());
  keep_links_in_order(layout);
  return hdf5::own(H5Fcreate(bytes.path().c_str(), H5F_ACC_TRUNC | H5F_ACC_SWMR_WRITE, layout, access),
                   "cannot create {}", bytes.path());
}

}  // namespace ringstream::nexus
