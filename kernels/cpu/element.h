#ifndef BATON_KERNELS_CPU_ELEMENT_H_
#define BATON_KERNELS_CPU_ELEMENT_H_

#include <cstdint>

#include "kernels/arithmetic.h"

namespace baton::kernels::cpu {

// A bf16 value as its bits: loops over a plain integer vectorise, and loops over a class may not.
using Bf16 = uint16_t;

inline float Load(float value) { return value; }
inline float Load(Bf16 value) { return WidenBf16(value); }

inline void Store(float& place, float value) { place = value; }
inline void Store(Bf16& place, float value) { place = RoundToBf16(value); }

}  // namespace baton::kernels::cpu

#endif  // BATON_KERNELS_CPU_ELEMENT_H_
