if(NOT RINGSTREAM_HAS_CUDA)
  ringstream_library(gpu SOURCES without_cuda.cpp PUBLIC ringstream::reduce)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp kernels/*.cu)
list(FILTER sources EXCLUDE REGEX "without_cuda\\.cpp$")
ringstream_library(gpu SOURCES ${sources} PUBLIC ringstream::reduce
  PRIVATE $<BUILD_INTERFACE:CUDA::cudart_static> $<INSTALL_INTERFACE:external::cuda_runtime>)
# Without fused multiply-adds, floating-point results equal the CPU engine's.
target_compile_options(ringstream_gpu PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--expt-relaxed-constexpr;-lineinfo;--Werror=all-warnings;-Wno-deprecated-gpu-targets>")
