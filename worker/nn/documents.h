#ifndef BATON_WORKER_NN_DOCUMENTS_H_
#define BATON_WORKER_NN_DOCUMENTS_H_

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace baton::nn {

// Added to a score, it hides the key. It is finite in `dtype`, even on top of a position's bias, so
// that a row with no key left has no NaN.
constexpr double Hidden(at::ScalarType dtype) { return dtype == at::kHalf ? -0x1p15 : -1e30; }

// Where the documents of one microbatch lie. Nothing here waits for the device. Not thread-safe.
class Documents {
 public:
  // `numbers` is int64 [samples, length] on the host. A document ends where its number changes,
  // and with its sample.
  Documents(const at::Tensor& numbers, at::Device device);

  // int32 [documents + 1] on the device: each one's first row among all samples', then their end.
  const at::Tensor& starts() const { return starts_; }
  int64_t longest() const { return longest_; }

  // [samples, 1, length, length], to add to the scores: it hides later tokens and other documents.
  // The first call makes it, and the layers that follow share it.
  const at::Tensor& Mask(at::ScalarType dtype) const;

 private:
  int64_t samples_;
  int64_t length_;
  int64_t longest_ = 0;
  at::Tensor starts_;
  mutable at::Tensor mask_;
};

}  // namespace baton::nn

#endif  // BATON_WORKER_NN_DOCUMENTS_H_
