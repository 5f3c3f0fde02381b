#ifndef BATON_WORKER_ENGINE_PEAK_FLOPS_H_
#define BATON_WORKER_ENGINE_PEAK_FLOPS_H_

#include <c10/core/TensorOptions.h>

#include <optional>
#include <string_view>

#include "kernels/kernels.h"

namespace baton::engine {

// NVIDIA's figure for dense 16-bit products on a GPU of that name, if it is a known one.
std::optional<double> RatedFlops(std::string_view gpu_name);

// The best rate of a few square products in the precision that a step multiplies in. It takes some
// tens of milliseconds.
double MeasureFlops(const kernels::Kernels& kernels, const at::TensorOptions& options);

}  // namespace baton::engine

#endif  // BATON_WORKER_ENGINE_PEAK_FLOPS_H_
