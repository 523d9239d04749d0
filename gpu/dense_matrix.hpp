#pragma once

// The integrations that need dense frames: their matrices on the card, and the order of their kernels.

#include <functional>

#include "core/thread_pool.hpp"
#include "gpu/kernels/dense.hpp"
#include "gpu/memory.hpp"
#include "gpu/runtime.hpp"

namespace ringstream::gpu {

/// `upload` copies bytes to the card, and returns where they lie there.
DenseMatrix upload_dense_matrix(const Integration& integration, const Plan& plan, ThreadPool& pool,
                                const std::function<const std::byte*(Bytes)>& upload);

/// Queues the kernels of one integration. Filters put the frames into `binned` first.
void integrate_dense(const Integration& integration, const DenseMatrix& matrix, const PlainFrames& plain,
                     const BinOutputs& outputs, Workspace& binned, const Stream& stream);

}  // namespace ringstream::gpu
