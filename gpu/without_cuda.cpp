#include "core/errors.hpp"
#include "gpu/bare_copies.hpp"
#include "gpu/cuda_engine.hpp"

namespace ringstream {

std::optional<std::string> cuda_unavailable() { return "this program was built without CUDA"; }

std::shared_ptr<Engine> make_cuda_engine(int ordinal, std::size_t /*threads*/) {
  throw DeviceError("cannot use cuda:{}: {}", ordinal, *cuda_unavailable());
}

std::function<void()> make_bare_copies(int ordinal, std::size_t /*up*/, std::size_t /*back*/) {
  throw DeviceError("cannot use cuda:{}: {}", ordinal, *cuda_unavailable());
}

}  // namespace ringstream
