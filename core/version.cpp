#include "core/version.hpp"

namespace ringstream {

std::string_view version() { return RINGSTREAM_VERSION; }

}  // namespace ringstream
