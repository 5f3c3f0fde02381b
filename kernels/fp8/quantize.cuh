#ifndef BATON_KERNELS_FP8_QUANTIZE_CUH_
#define BATON_KERNELS_FP8_QUANTIZE_CUH_

#include <bit>
#include <cstdint>
#include <limits>
#include <stdexcept>

#include "kernels/cuda/packs.cuh"
#include "kernels/fp8/layout.h"

// How a block moves the values of an 8-bit operand. It takes a slab of 32 rows by 128 positions,
// and each thread has one run of one row. Transposed values pass through shared memory, so that
// neighbouring threads always touch neighbouring addresses.

namespace baton::kernels::cuda {

inline constexpr int kSlabRuns = 8;
inline constexpr int kSlabDepth = kSlabRuns * fp8::kRun;
inline constexpr int kSlabRows = kBlockSize / kSlabRuns;

using RunValues = Floats<fp8::kRun>;

// How many of up to a run's elements exist, if `remaining` do. Registers have 32 bits.
__device__ __forceinline__ int Valid(int64_t remaining) {
  return remaining < 0 ? 0 : (remaining < fp8::kRun ? remaining : fp8::kRun);
}

struct Slab {
  __device__ Slab Below(int slabs) const { return {matrix, row + slabs * kSlabRows, position}; }

  // Of the calling thread's run.
  __device__ int64_t OwnRow() const { return row + threadIdx.x / kSlabRuns; }
  __device__ int64_t OwnPosition() const { return position + threadIdx.x % kSlabRuns * fp8::kRun; }

  int64_t matrix, row, position;
};

// Cuts an operand into stacks of `height` slabs.
struct Slabs {
  // `runs` has an entry for each run of the padded depth, or is null without groups.
  Slabs(const fp8::Layout& layout, const fp8::Run* runs, int height = 1)
      : layout(layout),
        runs(runs),
        height(height),
        down(CeilDivide(layout.rows, height * kSlabRows)),
        across(CeilDivide(layout.padded_depth, kSlabDepth)),
        count(layout.matrices * down * across) {
    if (count > std::numeric_limits<int32_t>::max()) {
      throw std::invalid_argument("a tensor has too many tiles to be quantized");
    }
  }

  int64_t Blocks() const { return BlocksFor(count, 1); }

  // Only the number of a stack has 32 bits, for the sake of its divisions.
  __device__ Slab Top(uint32_t stack) const {
    const uint32_t band = stack / static_cast<uint32_t>(across);
    const int64_t matrix = band / static_cast<uint32_t>(down);
    return {matrix, (band - matrix * down) * height * kSlabRows,
            (stack - band * across) * kSlabDepth};
  }

  __device__ fp8::Run RunAt(int64_t position) const {
    if (runs == nullptr) return fp8::RunOf(position, layout.depth - position);
    if (position >= layout.padded_depth) return {0, 0};
    return runs[position / fp8::kRun];
  }

  __device__ bool OwnsCodes(const Slab& slab) const {
    return slab.OwnRow() < layout.rows && slab.OwnPosition() < layout.padded_depth;
  }
  __device__ int64_t OwnCodes(const Slab& slab) const {
    return layout.CodeIndex(slab.matrix, slab.OwnRow(), slab.OwnPosition());
  }
  __device__ int64_t OwnScale(const Slab& slab) const {
    return layout.ScaleIndex(slab.matrix, slab.OwnRow(), slab.OwnPosition());
  }

  fp8::Layout layout;
  const fp8::Run* runs;
  int height;
  int64_t down, across, count;
};

// nvcc splits WritePack's store where another branch stores single elements to the same address.
template <typename T>
__device__ __forceinline__ void WriteUnsplit(T* to, const Pack<T, kPackSize<T>>& pack) {
#ifdef __CUDACC__
  __stwb(reinterpret_cast<uint4*>(to), std::bit_cast<uint4>(pack));
#else
  WritePack(to, pack);
#endif
}

// A stack of matrices whose lines are contiguous. A line is a row, or a column if it is transposed.
template <typename T>
struct Lines {
  static constexpr int kPack = kPackSize<T>;

  Lines(T* data, int64_t count, int64_t stride)
      : data(data), count(count), stride(stride), packed(Aligned(data) && stride % kPack == 0) {}

  __device__ int64_t Offset(int64_t matrix, int64_t line) const {
    return (matrix * count + line) * stride;
  }

  // Only the first `valid` elements exist, and the others read as zero.
  __device__ __forceinline__ Floats<kPack> Get(int64_t offset, int valid) const {
    if (packed && valid >= kPack) return Read<kPack>(data + offset);
    Floats<kPack> values;
#pragma unroll
    for (int n = 0; n < kPack; ++n) values[n] = n < valid ? Load(data[offset + n]) : 0;
    return values;
  }

  __device__ __forceinline__ void Put(int64_t offset, int valid,
                                      const Floats<kPack>& values) const {
    Pack<T, kPack> pack;
#pragma unroll
    for (int n = 0; n < kPack; ++n) Store(pack[n], values[n]);
    if (packed && valid >= kPack) return WriteUnsplit(data + offset, pack);
#pragma unroll
    for (int n = 0; n < kPack; ++n) {
      if (n < valid) data[offset + n] = pack[n];
    }
  }

  T* data;
  int64_t count, stride;
  bool packed;
};

// A slab's place in shared memory. The gaps spread a warp over the banks in both directions.
__device__ __forceinline__ float& Staged(unsigned row, unsigned position) {
  constexpr int kStride = kSlabDepth + kSlabRuns;
  __shared__ float staged[kSlabRows * (kStride + 1)];
  return staged[row * kStride + row / 8 * 8 + position + position / fp8::kRun];
}

__device__ __forceinline__ float& OwnStaged(int i) {
  return Staged(threadIdx.x / kSlabRuns, threadIdx.x % kSlabRuns * fp8::kRun + i);
}

// Shares a slab's transposed values among the block. Calls `body(row, position, offset, valid)`
// for each pack, with its place in the slab and in `lines`.
template <typename T, typename Body>
__device__ __forceinline__ void ForEachColumnPack(const Slabs& slabs, const Slab& slab,
                                                  const Lines<T>& lines, const Body& body) {
  constexpr int kPacks = kSlabRows / kPackSize<T>;
  const unsigned row = threadIdx.x % kPacks * kPackSize<T>;
#pragma unroll
  for (int first = 0; first < kSlabDepth; first += kBlockSize / kPacks) {
    const unsigned position = first + threadIdx.x / kPacks;
    const unsigned within = position % fp8::kRun;
    const fp8::Run run = slabs.RunAt(slab.position + position - within);
    body(row, position, lines.Offset(slab.matrix, run.first + within) + slab.row + row,
         within < run.count ? Valid(slabs.layout.rows - slab.row - row) : 0);
  }
}

// The calling thread's run, with zeros for padding. The whole block must call this and WriteRun.
template <bool kTransposed, typename T>
__device__ __forceinline__ RunValues ReadRun(const Slabs& slabs, const Slab& slab,
                                             const Lines<T>& lines) {
  constexpr int kPack = kPackSize<T>;
  RunValues values;
  if constexpr (kTransposed) {
    // The last slab may still be in use.
    __syncthreads();
    ForEachColumnPack(slabs, slab, lines,
                      [&](unsigned row, unsigned position, int64_t offset, int valid) {
                        const Floats<kPack> pack = lines.Get(offset, valid);
#pragma unroll
                        for (int n = 0; n < kPack; ++n) Staged(row + n, position) = pack[n];
                      });
    __syncthreads();
#pragma unroll
    for (int i = 0; i < fp8::kRun; ++i) values[i] = OwnStaged(i);
  } else {
    const int64_t offset = lines.Offset(slab.matrix, slab.OwnRow()) + slab.OwnPosition();
    const int valid = slabs.OwnsCodes(slab) ? Valid(slabs.layout.depth - slab.OwnPosition()) : 0;
#pragma unroll
    for (int i = 0; i < fp8::kRun; i += kPack) {
      const Floats<kPack> pack = lines.Get(offset + i, valid - i);
#pragma unroll
      for (int n = 0; n < kPack; ++n) values[i + n] = pack[n];
    }
  }
  return values;
}

template <bool kTransposed, typename T>
__device__ __forceinline__ void WriteRun(const Slabs& slabs, const Slab& slab,
                                         const Lines<T>& lines, const RunValues& values) {
  constexpr int kPack = kPackSize<T>;
  if constexpr (kTransposed) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < fp8::kRun; ++i) OwnStaged(i) = values[i];
    __syncthreads();
    ForEachColumnPack(slabs, slab, lines,
                      [&](unsigned row, unsigned position, int64_t offset, int valid) {
                        Floats<kPack> pack;
#pragma unroll
                        for (int n = 0; n < kPack; ++n) pack[n] = Staged(row + n, position);
                        lines.Put(offset, valid, pack);
                      });
  } else {
    const int64_t offset = lines.Offset(slab.matrix, slab.OwnRow()) + slab.OwnPosition();
    const int valid = slabs.OwnsCodes(slab) ? Valid(slabs.layout.depth - slab.OwnPosition()) : 0;
#pragma unroll
    for (int i = 0; i < fp8::kRun; i += kPack) {
      Floats<kPack> pack;
#pragma unroll
      for (int n = 0; n < kPack; ++n) pack[n] = values[i + n];
      lines.Put(offset + i, valid - i, pack);
    }
  }
}

}  // namespace baton::kernels::cuda

#endif  // BATON_KERNELS_FP8_QUANTIZE_CUH_
