#ifndef BATON_KERNELS_CPU_ISA_H_
#define BATON_KERNELS_CPU_ISA_H_

#include <type_traits>

namespace baton::kernels::cpu {

// In ascending order: a CPU that has one has those before it.
enum class Isa { kSse2, kAvx2, kAvx512 };

// LibTorch's choice for this CPU, so ATEN_CPU_CAPABILITY lowers both.
Isa BestIsa();

const char* IsaName(Isa isa);

// The number of floats in a vector register, as a type.
template <int kCount>
using Lanes = std::integral_constant<int, kCount>;

// `flatten` inlines the body and all that it calls, which compiles them for the function's target.
template <typename Body>
[[gnu::flatten, gnu::target("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma")]] void RunWith(
    Lanes<16> lanes, const Body& body) {
  body(lanes);
}

template <typename Body>
[[gnu::flatten, gnu::target("avx2,fma")]] void RunWith(Lanes<8> lanes, const Body& body) {
  body(lanes);
}

template <typename Body>
[[gnu::flatten]] void RunWith(Lanes<4> lanes, const Body& body) {
  body(lanes);
}

// Calls `body(Lanes<n>())`, compiled for `isa`.
template <typename Body>
void RunWith(Isa isa, const Body& body) {
  switch (isa) {
    case Isa::kAvx512:
      return RunWith(Lanes<16>(), body);
    case Isa::kAvx2:
      return RunWith(Lanes<8>(), body);
    case Isa::kSse2:
      return RunWith(Lanes<4>(), body);
  }
}

}  // namespace baton::kernels::cpu

#endif  // BATON_KERNELS_CPU_ISA_H_
