#include "kernels/cuda/launchers.h"
#include "kernels/cuda/packs.cuh"
#include "kernels/cuda/threads.cuh"

namespace baton::kernels::cuda {
namespace {

template <typename T, int N>
__global__ void GatherRowsKernel(Teams teams, int64_t width, const T* __restrict__ x,
                                 const int64_t* __restrict__ index, int64_t limit,
                                 T* __restrict__ result) {
  teams.ForEachRow([&](const Team& team) {
    const int64_t source = index[team.row];
    BATON_DEVICE_CHECK(source >= 0 && source < limit);
    team.ForEachColumn<N>(width, [&](int64_t i) {
      WritePack(result + team.row * width + i, ReadPack<N>(x + source * width + i));
    });
  });
}

template <typename T, int N>
__global__ void SumRowsKernel(Teams teams, int64_t width, const T* __restrict__ x,
                              const int64_t* __restrict__ index, int64_t terms, int64_t limit,
                              const T* __restrict__ base, T* __restrict__ result) {
  teams.ForEachRow([&](const Team& team) {
    const int64_t* sources = index + team.row * terms;
    // An index of -1 is kNoRow. The check stands apart from the loop below, whose loads can then be
    // in flight together.
    team.ForEachColumn<1>(
        terms, [&](int64_t j) { BATON_DEVICE_CHECK(sources[j] >= -1 && sources[j] < limit); });
    __syncwarp();
    team.ForEachColumn<N>(width, [&](int64_t i) {
      Floats<N> sums = {};
#pragma unroll 4
      for (int64_t j = 0; j < terms; ++j) {
        if (sources[j] >= 0) AddTo(sums, x + sources[j] * width + i);
      }
      if (base != nullptr) AddTo(sums, base + team.row * width + i);
      Write(result + team.row * width + i, sums);
    });
  });
}

}  // namespace

void LaunchGatherRows(Queue& queue, Rows rows, const void* x, const int64_t* index, int64_t limit,
                      void* result) {
  WithPacks(rows.dtype, rows.width, Aligned(x, result), [&]<typename T, int N>() {
    const Teams teams(rows.count, rows.width / N);
    Launch(GatherRowsKernel<T, N>, teams.Blocks(), kBlockSize, queue, teams, rows.width,
           static_cast<const T*>(x), index, limit, static_cast<T*>(result));
  });
}

void LaunchSumRows(Queue& queue, Rows rows, const void* x, const int64_t* index, int64_t terms,
                   int64_t limit, const void* base, void* result) {
  WithPacks(rows.dtype, rows.width, Aligned(x, base, result), [&]<typename T, int N>() {
    const Teams teams(rows.count, rows.width / N);
    Launch(SumRowsKernel<T, N>, teams.Blocks(), kBlockSize, queue, teams, rows.width,
           static_cast<const T*>(x), index, terms, limit, static_cast<const T*>(base),
           static_cast<T*>(result));
  });
}

}  // namespace baton::kernels::cuda
