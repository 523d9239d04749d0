#pragma once

// Owning wrappers of the CUDA runtime's handles.

#include <cuda_runtime_api.h>

#include <memory>
#include <string_view>

#include "core/buffer.hpp"

namespace ringstream::gpu {

/// Throws `DeviceError`. `doing` completes "failed while ...".
void check(cudaError_t status, std::string_view doing);

/// Gives the thread back the context that it had, or none: the caller may be a Python thread at work on another device.
class ContextScope {
 public:
  ContextScope() noexcept;
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  void* previous_ = nullptr;
};

/// Makes a device's primary context current while it lives.
class DeviceScope {
 public:
  explicit DeviceScope(int ordinal) noexcept;

 private:
  ContextScope restoring_;
};

class Stream;

class Event {
 public:
  Event() : Event(cudaEventDefault) {}
  /// With `cudaEventBlockingSync`, a thread that waits for it sleeps rather than spins.
  explicit Event(unsigned int flags);

  void record(cudaStream_t stream) const;
  void hold_back(const Stream& stream) const;
  [[nodiscard]] cudaError_t await() const;
  /// Records it there, and waits for it.
  [[nodiscard]] cudaError_t await_end_of(cudaStream_t stream) const;

 private:
  std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)> handle_;
};

class Stream {
 public:
  Stream();

  [[nodiscard]] cudaStream_t get() const { return handle_.get(); }

  /// Between any two kinds of memory.
  void copy(void* to, const void* from, std::size_t size) const;
  void clear(const Buffer& buffer) const;
  /// Waits for all that is queued, and throws if any of it, or a launch, failed.
  void finish() const;

 private:
  std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)> handle_;
  Event finished_{cudaEventBlockingSync};
};

}  // namespace ringstream::gpu
