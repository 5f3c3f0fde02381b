#include "worker/nn/documents.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/bucketize.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <vector>

#include "worker/nn/host_copy.h"

namespace baton::nn {

Documents::Documents(const at::Tensor& numbers, at::Device device)
    : samples_(numbers.size(0)), length_(numbers.size(1)) {
  const at::Tensor flat = numbers.contiguous();
  const auto* number = flat.const_data_ptr<int64_t>();
  std::vector<int32_t> starts = {0};
  for (int64_t end = 1; end <= flat.numel(); ++end) {
    if (end % length_ != 0 && number[end] == number[end - 1]) continue;
    longest_ = std::max(longest_, end - starts.back());
    starts.push_back(static_cast<int32_t>(end));
  }
  starts_ = ToDevice(at::tensor(starts), device);
}

const at::Tensor& Documents::Mask(at::ScalarType dtype) const {
  if (mask_.defined()) return mask_;
  const at::Tensor rows =
      at::arange(samples_ * length_, starts_.options()).view({samples_, length_});
  const at::Tensor document = at::bucketize(rows, starts_, /*out_int32=*/true, /*right=*/true);
  const at::Tensor visible = document.unsqueeze(2).eq(document.unsqueeze(1)).tril();
  mask_ =
      visible.new_full(visible.sizes(), Hidden(dtype), dtype).masked_fill_(visible, 0).unsqueeze(1);
  return mask_;
}

}  // namespace baton::nn
