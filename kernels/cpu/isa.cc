#include "kernels/cpu/isa.h"

#include <ATen/Version.h>

#include <string>

namespace baton::kernels::cpu {

Isa BestIsa() {
  const std::string capability = at::get_cpu_capability();
  if (capability == "AVX512") return Isa::kAvx512;
  return capability == "AVX2" ? Isa::kAvx2 : Isa::kSse2;
}

const char* IsaName(Isa isa) {
  constexpr const char* kNames[] = {"SSE2", "AVX2", "AVX-512"};
  return kNames[static_cast<int>(isa)];
}

}  // namespace baton::kernels::cpu
