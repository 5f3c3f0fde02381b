#include <algorithm>
#include <stdexcept>

#include "kernels/cuda/threads.cuh"
#include "kernels/fp8/arithmetic.h"
#include "kernels/fp8/quantize.cuh"
#include "kernels/fp8/quantize.h"

namespace baton::kernels::cuda {
namespace {

using fp8::Format;
using fp8::kRun;
using fp8::Tiles;
using Codes = Pack<uint8_t, kRun>;

// As many as fit on a multiprocessor without a spill. Left to choose, ptxas spills for one more.
[[maybe_unused]] constexpr int kResidentBlocks = 3;

// A code that is only moved. It travels as a float, which holds it exactly.
enum class Byte : uint8_t {};
BATON_HOST_DEVICE float Load(Byte byte) { return static_cast<uint8_t>(byte); }

// As fp8::WithFormat. A choice within the kernel keeps their number down, and all threads agree.
template <typename Body>
__device__ __forceinline__ void WithFormatOnDevice(Format format, const Body& body) {
  if (format == Format::kE4M3) {
    body(std::integral_constant<Format, Format::kE4M3>());
  } else if (format == Format::kE5M2) {
    body(std::integral_constant<Format, Format::kE5M2>());
  } else {
    body(std::integral_constant<Format, Format::kHiF8>());
  }
}

template <int N>
__device__ __forceinline__ int32_t AmaxOf(const Floats<N>& values) {
  int32_t amax = 0;
#pragma unroll
  for (int n = 0; n < N; ++n) amax = fp8::Larger(amax, fp8::MagnitudeBits(values[n]));
  return amax;
}

// The maximum is of integers, so the order of the blocks does not matter.
__device__ __forceinline__ void PublishAmax(int32_t of_thread, float* amax) {
  const int32_t of_block = BlockReduce(of_thread, Larger());
  if (threadIdx.x == 0) atomicMax(reinterpret_cast<int32_t*>(amax), of_block);
}

// From that of the thread's run, for tiles that lie within a slab.
__device__ __forceinline__ int32_t AmaxOfTile(Tiles tiles, int32_t amax) {
  amax = WarpReduce(amax, Larger(), fp8::TileDepth(tiles) / kRun);
  if (tiles != Tiles::k32x32) return amax;
  constexpr int kWarps = kBlockSize / kWarpSize;
  __shared__ int32_t of_warp[kWarps][kSlabRuns];
  for (int distance = kSlabRuns; distance < kWarpSize; distance *= 2) {
    amax = fp8::Larger(amax, __shfl_xor_sync(kAllLanes, amax, distance));
  }
  const unsigned run = threadIdx.x % kSlabRuns;
  __syncthreads();
  if (threadIdx.x % kWarpSize == run) of_warp[threadIdx.x / kWarpSize][run] = amax;
  __syncthreads();
  for (int warp = 0; warp < kWarps; ++warp) amax = fp8::Larger(amax, of_warp[warp][run]);
  return amax;
}

__global__ void FindRunsKernel(Fp8Operand operand, fp8::Run* runs) {
  const fp8::Layout& layout = operand.layout;
  for (int64_t i = GridThread(); i < layout.padded_depth / kRun; i += GridThreads()) {
    const fp8::Run run = fp8::FindRun(operand.group_sizes, operand.groups, layout.tiles, i * kRun);
    BATON_DEVICE_CHECK(run.first >= 0 && run.first + run.count <= layout.depth);
    runs[i] = run;
  }
}

template <typename T>
__global__ void AmaxKernel(const T* __restrict__ values, int64_t size, float* amax) {
  int32_t largest = 0;
  ForEachPack(values, size, GridThread(), GridThreads(), [&]<int N>(PackOf<N>, int64_t i) {
    largest = fp8::Larger(largest, AmaxOf(Read<N>(values + i)));
  });
  PublishAmax(largest, amax);
}

template <typename T, bool kTransposed>
__global__ void __launch_bounds__(kBlockSize, kResidentBlocks)
    QuantizeKernel(Slabs slabs, Lines<const T> lines, Format format, Fp8WholeScale whole,
                   uint8_t* __restrict__ codes, float* __restrict__ inverse_scales) {
  const Tiles tiles = slabs.layout.tiles;
  float scale = 1;
  if (tiles == Tiles::kWhole) {
    const float* amax = whole.given_amax != nullptr ? whole.given_amax : whole.amax;
    scale = fp8::WholeScale(whole.target, fp8::BitsOf(*amax));
    if (GridThread() == 0) *inverse_scales = 1 / scale;
  }
  int32_t amax_of_thread = 0;
  for (uint32_t stack = blockIdx.x; stack < slabs.count; stack += gridDim.x) {
    const Slab top = slabs.Top(stack);
    int32_t amax_of_tile = 0;
    // Such a tile is too large to hold, so it is read twice, the second time from the cache.
    if (tiles == Tiles::k128x128) {
#pragma unroll 1
      for (int i = 0; i < slabs.height && top.Below(i).row < slabs.layout.rows; ++i) {
        const RunValues values = ReadRun<kTransposed>(slabs, top.Below(i), lines);
        amax_of_tile = fp8::Larger(amax_of_tile, AmaxOf(values));
      }
      amax_of_tile = BlockReduce(amax_of_tile, Larger());
    }
#pragma unroll 1
    for (int i = 0; i < slabs.height && top.Below(i).row < slabs.layout.rows; ++i) {
      const Slab slab = top.Below(i);
      const RunValues values = ReadRun<kTransposed>(slabs, slab, lines);
      if (tiles == Tiles::kWhole) {
        amax_of_thread = fp8::Larger(amax_of_thread, AmaxOf(values));
      } else if (tiles != Tiles::k128x128) {
        amax_of_tile = AmaxOfTile(tiles, AmaxOf(values));
      }
      if (!slabs.OwnsCodes(slab)) continue;
      WithFormatOnDevice(format, [&]<Format kFormat>(std::integral_constant<Format, kFormat>) {
        if (tiles != Tiles::kWhole) scale = fp8::TileScale<kFormat>(amax_of_tile);
        Codes run;
#pragma unroll
        for (int n = 0; n < kRun; ++n) run[n] = fp8::EncodeScaled<kFormat>(values[n], scale);
        WritePack(codes + slabs.OwnCodes(slab), run);
      });
      const bool first_of_tile = (slab.OwnRow() & (fp8::TileRows(tiles) - 1)) == 0 &&
                                 (slab.OwnPosition() & (fp8::TileDepth(tiles) - 1)) == 0;
      if (tiles != Tiles::kWhole && first_of_tile) {
        inverse_scales[slabs.OwnScale(slab)] = fp8::InvertPowerOfTwo(scale);
      }
    }
  }
  // A delayed scale needs no pass of its own for the amax.
  if (whole.given_amax != nullptr) PublishAmax(amax_of_thread, whole.amax);
}

template <typename T, bool kTransposed>
__global__ void __launch_bounds__(kBlockSize, kResidentBlocks)
    DequantizeKernel(Slabs slabs, Format format, const uint8_t* __restrict__ codes,
                     const float* __restrict__ inverse_scales, Lines<T> lines) {
  for (uint32_t stack = blockIdx.x; stack < slabs.count; stack += gridDim.x) {
    const Slab slab = slabs.Top(stack);
    RunValues values = {};
    if (slabs.OwnsCodes(slab)) {
      const Codes run = ReadPack<kRun>(codes + slabs.OwnCodes(slab));
      const float inverse = inverse_scales == nullptr ? 1 : inverse_scales[slabs.OwnScale(slab)];
      WithFormatOnDevice(format, [&]<Format kFormat>(std::integral_constant<Format, kFormat>) {
#pragma unroll
        for (int n = 0; n < kRun; ++n) values[n] = fp8::Decode<kFormat>(run[n]) * inverse;
      });
    }
    WriteRun<kTransposed>(slabs, slab, lines, values);
  }
}

__global__ void __launch_bounds__(kBlockSize, kResidentBlocks)
    TransposeCodesKernel(Slabs slabs, Lines<const Byte> lines, uint8_t* __restrict__ codes) {
  for (uint32_t stack = blockIdx.x; stack < slabs.count; stack += gridDim.x) {
    const Slab slab = slabs.Top(stack);
    const RunValues values = ReadRun<true>(slabs, slab, lines);
    if (!slabs.OwnsCodes(slab)) continue;
    Codes run;
#pragma unroll
    for (int n = 0; n < kRun; ++n) run[n] = static_cast<uint8_t>(values[n]);
    WritePack(codes + slabs.OwnCodes(slab), run);
  }
}

// Null without groups.
const fp8::Run* FindRuns(Queue& queue, const Fp8Operand& operand) {
  if (operand.group_sizes == nullptr) return nullptr;
  const int64_t count = operand.layout.padded_depth / kRun;
  auto* runs = queue.Scratch<fp8::Run>(count);
  Launch(FindRunsKernel, BlocksFor(count), kBlockSize, queue, operand, runs);
  return runs;
}

template <typename T>
Lines<T> LinesOf(T* values, const fp8::Layout& layout, bool transposed) {
  if (transposed) return Lines<T>(values, layout.depth, layout.rows);
  return Lines<T>(values, layout.rows, layout.depth);
}

template <typename T>
void Dequantize(Queue& queue, const Fp8Operand& operand, T* values) {
  const bool transposed = operand.group_sizes != nullptr;
  const Slabs slabs(operand.layout, FindRuns(queue, operand));
  Launch(transposed ? DequantizeKernel<T, true> : DequantizeKernel<T, false>, slabs.Blocks(),
         kBlockSize, queue, slabs, operand.format, operand.codes, operand.inverse_scales,
         LinesOf(values, operand.layout, transposed));
}

}  // namespace

void LaunchQuantize(Queue& queue, Dtype dtype, const void* values, bool transposed,
                    const Fp8Operand& result, const Fp8WholeScale& whole) {
  const fp8::Layout& layout = result.layout;
  const Slabs slabs(layout, FindRuns(queue, result),
                    layout.tiles == Tiles::k128x128 ? 128 / kSlabRows : 1);
  WithType(dtype, [&]<typename T>() {
    const auto* typed = static_cast<const T*>(values);
    if (layout.tiles == Tiles::kWhole && whole.given_amax == nullptr) {
      // Several packs a thread, since each block ends with an atomic.
      const int64_t size = layout.matrices * layout.rows * layout.depth;
      Launch(AmaxKernel<T>, BlocksFor(size, 8 * kBlockSize * kPackSize<T>), kBlockSize, queue,
             typed, size, whole.amax);
    }
    // Even an empty tensor has a scale.
    Launch(transposed ? QuantizeKernel<T, true> : QuantizeKernel<T, false>,
           std::max<int64_t>(slabs.Blocks(), 1), kBlockSize, queue, slabs,
           LinesOf(typed, layout, transposed), result.format, whole, result.codes,
           result.inverse_scales);
  });
}

void LaunchDequantize(Queue& queue, const Fp8Operand& operand, Dtype dtype, void* values) {
  if (dtype == Dtype::kFp16) throw std::invalid_argument("fp16 cannot hold every 8-bit value");
  if (dtype == Dtype::kFloat) return Dequantize(queue, operand, static_cast<float*>(values));
  Dequantize(queue, operand, static_cast<Bf16*>(values));
}

void LaunchTransposeCodes(Queue& queue, const Fp8Operand& operand, int64_t padded_rows,
                          uint8_t* codes) {
  const fp8::Layout& from = operand.layout;
  const Slabs slabs({from.tiles, from.matrices, from.depth, from.rows, padded_rows}, nullptr);
  const Lines<const Byte> lines(reinterpret_cast<const Byte*>(operand.codes), from.rows,
                                from.padded_depth);
  Launch(TransposeCodesKernel, slabs.Blocks(), kBlockSize, queue, slabs, lines, codes);
}

}  // namespace baton::kernels::cuda
