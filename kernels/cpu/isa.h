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
[[gnu::flatten, gnu::target("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma")]] void RunAvx512(
    const Body& body) {
  body(Lanes<16>());
}

template <typename Body>
[[gnu::flatten, gnu::target("avx2,fma")]] void RunAvx2(const Body& body) {
  body(Lanes<8>());
}

template <typename Body>
[[gnu::flatten]] void RunSse2(const Body& body) {
  body(Lanes<4>());
}

// Calls `body(Lanes<n>())`, compiled for `isa`.
template <typename Body>
void RunWith(Isa isa, const Body& body) {
  switch (isa) {
    case Isa::kAvx512:
      return RunAvx512(body);
    case Isa::kAvx2:
      return RunAvx2(body);
    case Isa::kSse2:
      return RunSse2(body);
  }
}

}  // namespace baton::kernels::cpu

#endif  // BATON_KERNELS_CPU_ISA_H_
