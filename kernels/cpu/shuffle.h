#ifndef BATON_KERNELS_CPU_SHUFFLE_H_
#define BATON_KERNELS_CPU_SHUFFLE_H_

namespace baton::kernels::cpu {

template <typename Integer, Integer... kIndex>
struct Indices {
  typedef Integer Vector __attribute__((vector_size(sizeof(Integer) * sizeof...(kIndex))));
  static constexpr Vector kVector = {kIndex...};
};

}  // namespace baton::kernels::cpu

// The vector of the elements at the given indices into x and then y. `Integer` is as wide as one of
// them. GCC has Clang's form only from version 12.
#ifdef __clang__
#define BATON_SHUFFLE(Integer, x, y, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
#else
#define BATON_SHUFFLE(Integer, x, y, ...) \
  __builtin_shuffle(x, y, ::baton::kernels::cpu::Indices<Integer, __VA_ARGS__>::kVector)
#endif

#endif  // BATON_KERNELS_CPU_SHUFFLE_H_
