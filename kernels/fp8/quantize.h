#ifndef BATON_KERNELS_FP8_QUANTIZE_H_
#define BATON_KERNELS_FP8_QUANTIZE_H_

#include <cstdint>

#include "kernels/cuda/queue.h"
#include "kernels/fp8/layout.h"

// Conversions to and from 8-bit floats. Every pointer is to device memory.

namespace baton::kernels::cuda {

struct Fp8Operand {
  fp8::Format format;
  fp8::Layout layout;
  // Aligned to 16 bytes.
  uint8_t* codes;
  // LaunchDequantize takes null for ones.
  float* inverse_scales;
  // Null unless groups divide the depth.
  const int64_t* group_sizes;
  int64_t groups;
};

// For Tiles::kWhole.
struct Fp8WholeScale {
  float target;
  // Null if the scale follows the tensor's own.
  const float* given_amax;
  // Holds zero, and receives the tensor's own.
  float* amax;
};

// The values are [matrices, rows, depth], or [matrices, depth, rows] if `transposed`, which they
// must be for groups.
void LaunchQuantize(Queue& queue, Dtype dtype, const void* values, bool transposed,
                    const Fp8Operand& result, const Fp8WholeScale& whole);

// The values are fp32 or bf16, and transposed if there are groups.
void LaunchDequantize(Queue& queue, const Fp8Operand& operand, Dtype dtype, void* values);

// Writes the codes of the operand's transpose, whose depth is padded to `padded_rows`.
void LaunchTransposeCodes(Queue& queue, const Fp8Operand& operand, int64_t padded_rows,
                          uint8_t* codes);

}  // namespace baton::kernels::cuda

#endif  // BATON_KERNELS_FP8_QUANTIZE_H_
