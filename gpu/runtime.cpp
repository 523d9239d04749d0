#include "gpu/runtime.hpp"

#include <dlfcn.h>

#include <atomic>

#include "core/errors.hpp"

namespace ringstream::gpu {
namespace {

/// The runtime can only go back to a device, which would create a context on it. The driver is looked up rather than
/// linked, so that the program starts without one.
struct ContextCalls {
  int (*get)(void**) = nullptr;
  int (*set)(void*) = nullptr;
};

const ContextCalls& context_calls() {
  static const ContextCalls calls = [] {
    void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
    if (driver == nullptr) return ContextCalls{};
    return ContextCalls{.get = reinterpret_cast<int (*)(void**)>(dlsym(driver, "cuCtxGetCurrent")),
                        .set = reinterpret_cast<int (*)(void*)>(dlsym(driver, "cuCtxSetCurrent"))};
  }();
  return calls;
}

cudaStream_t create_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return stream;
}

/// Any call of the runtime makes a context current in a thread that has none.
template <typename Handle, cudaError_t (*Destroy)(Handle)>
cudaError_t destroy_keeping_context(Handle handle) {
  const ContextScope scope;
  return Destroy(handle);
}

cudaEvent_t create_event(unsigned int flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming | flags), "creating an event");
  return event;
}

}  // namespace

void check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  // Otherwise the next check of this thread would report it again.
  cudaGetLastError();
  throw DeviceError("the GPU failed while {}: {} ({})", doing, cudaGetErrorString(status), cudaGetErrorName(status));
}

ContextScope::ContextScope() noexcept {
  if (context_calls().get != nullptr) context_calls().get(&previous_);
}

DeviceScope::DeviceScope(int ordinal) noexcept {
  // A failure shows in the first call that uses the device.
  cudaSetDevice(ordinal);
}

ContextScope::~ContextScope() {
  // Also if it had none: another library's runtime would take our context for the thread's choice of device.
  if (context_calls().set != nullptr) context_calls().set(previous_);
}

Stream::Stream() : handle_(create_stream(), destroy_keeping_context<cudaStream_t, cudaStreamDestroy>) {}

void Stream::copy(void* to, const void* from, std::size_t size) const {
  if (size != 0) check(cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, get()), "copying memory");
}

void Stream::clear(const Buffer& buffer) const {
  if (!buffer.empty()) check(cudaMemsetAsync(buffer.data(), 0, buffer.size(), get()), "clearing memory");
}

void Stream::finish() const {
  const cudaError_t launched = cudaGetLastError();
  // Spinning answers sooner, which counts when one batch is under way. Under load the cores are needed for receiving.
  static std::atomic<int> waiting = 0;
  const cudaError_t ran = waiting++ == 0 ? cudaStreamSynchronize(get()) : finished_.await_end_of(get());
  --waiting;
  check(ran, "running a batch");
  check(launched, "launching a kernel");
}

Event::Event(unsigned int flags)
    : handle_(create_event(flags), destroy_keeping_context<cudaEvent_t, cudaEventDestroy>) {}

void Event::record(cudaStream_t stream) const { check(cudaEventRecord(handle_.get(), stream), "recording an event"); }

void Event::hold_back(const Stream& stream) const {
  check(cudaStreamWaitEvent(stream.get(), handle_.get(), 0), "joining two streams");
}

cudaError_t Event::await() const { return cudaEventSynchronize(handle_.get()); }

cudaError_t Event::await_end_of(cudaStream_t stream) const {
  const cudaError_t recorded = cudaEventRecord(handle_.get(), stream);
  return recorded == cudaSuccess ? await() : recorded;
}

}  // namespace ringstream::gpu
